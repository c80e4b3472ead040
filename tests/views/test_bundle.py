"""The committed JavaScript bundle against its sources. This needs no Node."""

import hashlib

from pathattn_lib.views.viewer import HERE


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def test_the_bundle_was_built_from_these_sources():
    patterns = ("build.js", "package-lock.json", "src/**/*.js", "src/**/*.css")
    paths = [path for pattern in patterns for path in (HERE / "js").glob(pattern)]
    digest = sha256("".join(sorted(sha256(path.read_text(encoding="utf-8")) for path in paths)))
    banner = (HERE / "static" / "viewer.js").read_text(encoding="utf-8").partition("\n")[0]
    assert digest in banner, "Run `npm ci && npm run build` in pathattn_lib/views/js."
