"""The built-in domains. They are found through a registry, and nothing else imports one."""
