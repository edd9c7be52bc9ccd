import sys

from .job import main

sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
raise SystemExit(main())
