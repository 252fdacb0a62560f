PASSAGES = {"tides": "The moon's pull raises two tides a day.", "sky": "Air scatters blue light the most."}


def search(query):
    return [{"id": id, "text": text} for id, text in PASSAGES.items() if set(query.lower()) & set(text)]
