"""Publishes a folder on the Hugging Face Hub, with a card."""

import json
import re
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import CardData, CommitOperationAdd, HfApi
from huggingface_hub.errors import HFValidationError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id

from phaedra_tokenizer.errors import HubError
from phaedra_tokenizer.sharing.provenance import Provenance

CARD_FILE = "README.md"
_PAPER = "https://arxiv.org/abs/2602.03915"


def is_hub_id(name: str | Path) -> bool:
    return isinstance(name, str) and name.count("/") == 1 and name[0] not in "./~"


def explain(error: BaseException) -> str:
    """The cause of a failed request to the Hub, and its remedy."""
    causes = [error]
    while causes[-1].__cause__:
        causes.append(causes[-1].__cause__)
    statuses = {getattr(getattr(cause, "response", None), "status_code", None) for cause in causes}
    if any(isinstance(cause, RevisionNotFoundError) for cause in causes):
        return "The repository has no such revision. Check its branches and tags."
    if statuses & {HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND}:
        refused = "refused the token, or " * (HTTPStatus.NOT_FOUND not in statuses)
        return (
            f"The Hub {refused}shows you no such repository. Check the name, and that your token "
            "has access to it (to publish, write access): hf auth login"
        )
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
    return f"{cause}. Check the connection, and try again."


def as_text(value: object) -> str:
    """Names come from users' files, and must be no markup, link or table cell of their own."""
    if isinstance(value, float):
        return f"{value:.6g}"
    words = " ".join(str("" if value is None else value).split())
    return re.sub(r"[^\w ,%+-]|(?<![^\W_])_|_(?![^\W_])", lambda m: f"&#{ord(m[0])};", words)


def place_in_snippet(options: Mapping[str, Any]) -> str:
    """The arguments of `from_pretrained` that find what `upload` publishes with these options."""
    places = [
        f"{key}={json.dumps(options[key])}" for key in ("revision", "subfolder") if options.get(key)
    ]
    return ", ".join(['"REPO"', *places])


def card(
    repo_id: str, summary: str, snippet: str, provenance: Provenance, licence: str, **header: Any
) -> str:
    """`summary` is Markdown, and `snippet` Python in which `REPO` stands for the repository."""
    header = {"license": licence, "tags": ["phaedra", "physics"]} | header
    if provenance.base and is_hub_id(provenance.base):
        header["base_model"] = provenance.base
    parts = [
        f"---\n{CardData(**header).to_yaml()}\n---",
        f"# {as_text(repo_id)}",
        f"{summary} Made with phaedra-stack, which follows the [Phaedra paper]({_PAPER}).",
        f"```python\n{snippet.strip().replace('REPO', repo_id)}\n```",
    ]
    if provenance.base:
        parts.append(f"Fine-tuned from {as_text(provenance.base)}.")
    if rows := provenance.variables:
        titles = list(dict.fromkeys(title for row in rows for title in row))
        lines: list[list[Any]] = [titles, *([row.get(title) for title in titles] for row in rows)]
        table = [f"| {' | '.join(map(as_text, line))} |" for line in lines]
        parts += ["## Variables", "\n".join([table[0], "|---" * len(titles) + "|", *table[1:]])]
    parts += ["## Licence", f"{as_text(licence)}."]
    parts += [f"No commercial use, because of: {as_text(t)}." for t in provenance.non_commercial]
    return "\n\n".join([*parts, *map(as_text, provenance.notices)]) + "\n"


def upload(
    folder: Path,
    files: Iterable[Path],
    card_text: str,
    repo_id: str,
    repo_type: str = "model",
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    subfolder: str = "",
    commit_message: str | None = None,
    create_pr: bool = False,
) -> str:
    """One commit, so that a broken upload changes nothing. Returns the commit's address.

    Args:
        private: For a new repository. An existing public one is refused, and not made private.
        revision: The branch, which is made if it is new.
    """
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise HubError(f"{repo_id!r} is no Hub id. Write ORG/NAME. {error}") from None
    contents: dict[str, Any] = {file.relative_to(folder).as_posix(): file for file in files}
    contents[CARD_FILE] = card_text.encode()
    prefix, api = f"{subfolder.strip('/')}/".lstrip("/"), HfApi(token=token)
    kind: dict[str, Any] = {"repo_type": repo_type}
    try:
        repo_id = api.create_repo(repo_id, private=private, exist_ok=True, **kind).repo_id
        if not (exposed := private and api.repo_info(repo_id, **kind).private is False):
            if revision and revision != "main" and not revision.startswith("refs/pr/"):
                api.create_branch(repo_id, branch=revision, exist_ok=True, **kind)
            commit = api.create_commit(
                repo_id,
                [CommitOperationAdd(prefix + name, data) for name, data in contents.items()],
                commit_message=commit_message or "Upload with phaedra-stack",
                revision=revision,
                create_pr=create_pr,
                **kind,
            )
    except Exception as error:
        raise HubError(
            f"Could not publish {repo_id}. {explain(error)} The local files are unchanged."
        ) from error
    if exposed:
        raise HubError(
            f"{repo_id} exists and is public, so nothing was uploaded. Make it private in its "
            "settings, or choose another name."
        )
    return commit.commit_url
