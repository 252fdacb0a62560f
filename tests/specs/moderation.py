def is_clean(text):
    return "darn" not in text.lower()
