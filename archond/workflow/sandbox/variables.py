"""Which of a step's variables an agent gets."""

from collections.abc import Collection, Iterable, Mapping
from fnmatch import fnmatchcase

CERTIFICATES = (
    *("SSL_CERT_DIR", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"),
    *("CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE", "CODEX_CA_CERTIFICATE"),
)
"""Each names the authorities that a tool trusts, as behind a company's proxy."""
_HARMLESS = (
    *("HOME", "USER", "LOGNAME", "PATH", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "CI"),
    *("NO_COLOR", "ARCHON_HOME", "GIT_AUTHOR_*", "GIT_COMMITTER_*", "EMAIL"),
    *CERTIFICATES,
    *("JAVA_HOME", "GOROOT", "RUSTUP_HOME", "PYENV_ROOT", "VIRTUAL_ENV", "CONDA_PREFIX", "NVM_DIR"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
)


def narrowed(
    env: Mapping[str, str],
    inherited: Mapping[str, str],
    given: Collection[str],
    lent: Iterable[str],
) -> dict[str, str]:
    """`env` without what it has only because the home's `.env` or our own environment has it.

    `inherited` is what every step of the run starts with, and `given` the names among those that
    were set for it on purpose. `lent` are further names, in which `*` stands for anything.
    """
    patterns = (*_HARMLESS, *lent)
    return {
        name: value
        for name, value in env.items()
        if inherited.get(name) != value
        or name in given
        or any(fnmatchcase(name, pattern) for pattern in patterns)
    }
