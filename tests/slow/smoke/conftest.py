from tests.support.smoke_fixtures import baseline, no_api_key, smoke, smoke_at

__all__ = ["baseline", "no_api_key", "smoke", "smoke_at"]
