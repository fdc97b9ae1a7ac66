"""Real virtual environments, with a project installed as each installer does it."""

import json
import os
import subprocess
import sys
from pathlib import Path

WHERE = "import shop; print(shop.__file__)"
_FINDER = """\
import importlib.util, sys
MAPPING = {mapping!r}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


def environment(folder, project, *, finder=False):
    """Make an environment in which `project/src/shop` is editable, with the script `shop`."""
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder])
    (folder / ".gitignore").unlink(missing_ok=True)  # only newer Pythons write one
    packages = site_packages(folder)
    if finder:
        mapping = {"shop": f"{project}/src/shop"}
        (packages / "__editable___shop_finder.py").write_text(_FINDER.format(mapping=mapping))
    line = "import __editable___shop_finder" if finder else f"{project}/src"
    (packages / "shop.pth").write_text(f"{line}\n")
    (packages / "shop-1.dist-info").mkdir()
    origin = {"url": Path(project).as_uri(), "dir_info": {"editable": True}}
    (packages / "shop-1.dist-info/direct_url.json").write_text(json.dumps(origin))
    python = f"{folder}/bin/python"
    long_form = f"""#!/bin/sh\n'''exec' "{python}" "$0" "$@"\n' '''"""
    for name, start in (("shop", f"#!{python}"), ("shop-long", long_form)):
        (folder / "bin" / name).write_text(f"{start}\n{WHERE}\n")
        (folder / "bin" / name).chmod(0o755)
    return folder


def site_packages(folder):
    [packages] = folder.glob("lib/*/site-packages")
    return packages


def output(*argv):
    env = {"PATH": os.defpath}
    return subprocess.check_output(argv, cwd="/", env=env, text=True).strip()
