import os
import subprocess
import sys
from pathlib import Path


def test_damaged_files_are_read_or_refused_within_the_caps(tmp_path):
    done = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("fuzz.py"), "400"],
        cwd=tmp_path,
        env=os.environ | {"POLARS_MAX_THREADS": "2"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert 100 < int(done.stdout) < 400
