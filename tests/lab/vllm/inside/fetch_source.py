"""fetch_source.py VERSION FOLDER [PART...]: unpack top-level folders of a vLLM release's source archive.

Without a PART, these are the C++ and the requirement lists.

`pip download` would run vLLM's build to read its metadata. pip's finder is used directly instead,
which still honours the machine's index, certificates and proxy.
"""

import sys
import tarfile

from pip._internal.commands import create_command

version, folder, *parts = sys.argv[1:]
pip = create_command("download")
options, _ = pip.parse_args(["--no-binary", "vllm"])
session = pip._build_session(options)
candidates = pip._build_package_finder(options, session).find_all_candidates("vllm")
links = [each.link for each in candidates if each.link.filename == f"vllm-{version}.tar.gz"]
if not links:
    sys.exit(f"the package index has no source archive of vLLM {version}")

reply = session.get(links[0].url_without_fragment, stream=True)
reply.raise_for_status()
with tarfile.open(fileobj=reply.raw, mode="r|gz") as archive:
    for member in archive:
        member.name = member.name.removeprefix(f"vllm-{version}/")
        if member.name.split("/")[0] in (parts or ("csrc", "requirements")):
            archive.extract(member, folder, filter="data")
