"""From a model method's arguments to a prompt, and from the reply to a typed result."""
