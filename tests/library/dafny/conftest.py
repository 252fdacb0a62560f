from tests.programs.conftest import public_data

__all__ = ["public_data"]
