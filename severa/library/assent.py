"""Whether a customer's answer is a plain yes."""


def is_yes(answer: str) -> bool:
    return answer.strip(" .!").lower() == "yes"
