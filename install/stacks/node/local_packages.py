"""Packages that are listed by their path. All managers but npm install a copy, which an edit would leave stale."""

import posixpath
import shlex

from ..committed import Folder, dig
from ..part import Part
from .managers.manager import Manager

# Yarn's Plug'n'Play keeps the copy in an archive, which only a new install replaces.
REFRESH = """\
installed=$(realpath -e {link} 2>/dev/null || :)
case $installed in
    */node_modules/*)
        (cd "$installed" && touch .copied && xargs -0r rm -f <.copied)
        (cd {source} && git ls-files -z | tee "$installed/.copied" |
            xargs -0r cp -d --remove-destination --parents -t "$installed") ;;
    '') [ ! -f .pnp.cjs ] || YARN_ENABLE_IMMUTABLE_INSTALLS=false {install} ;;
esac"""


def refresh_before_checks(
    part: Part, folder: Folder, manifests: dict[str, dict[str, object]], manager: Manager
) -> None:
    """`manifests` are the parsed package.json files, by their names."""
    for name, package in manifests.items():
        owner = posixpath.dirname(name)
        for needed, spec in {**dig(package, "dependencies"), **dig(package, "devDependencies")}.items():
            source = posixpath.normpath(posixpath.join(owner, str(spec).removeprefix("file:")))
            if str(spec).startswith(("file:", "./", "../")) and folder.has(f"{source}/package.json"):
                link = posixpath.join(owner, "node_modules", needed)
                words = {"link": shlex.quote(link), "source": shlex.quote(f"./{source}")}
                part.build.append(REFRESH.format(install=manager.unlocked, **words))
                part.build_inputs.append(source)
                part.needs_tree = "it lists packages by their path"
