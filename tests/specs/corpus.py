def search(query):
    return [line for line in ("Cats purr.", "Dogs bark.") if set(query.lower().split()) & set(line.lower().split())]
