def run(code, tests):
    return tests in code
