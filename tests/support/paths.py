from pathlib import Path

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
SHARED_CASES = SHARED_DATA.with_name("cases")
