"""Commits to a repository on the Hugging Face Hub, within its limits, and explains its refusals."""

import difflib
import hashlib
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from http import HTTPStatus
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, RepoCard
from huggingface_hub.errors import HFValidationError, RevisionNotFoundError
from huggingface_hub.hf_api import RepoFile
from huggingface_hub.utils import get_session, hf_raise_for_status, validate_repo_id

from phaedra_tokenizer.errors import HubError, LicenceError

# The Hub asks for fewer than 100 files in a commit, which otherwise may pass its timeout.
FILES_PER_COMMIT = 99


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
    if HTTPStatus.TOO_MANY_REQUESTS in statuses:
        return "The Hub limits how many requests and commits you make. Try again later."
    if said := next(filter(None, (getattr(one, "server_message", None) for one in causes)), None):
        return f"The Hub answered: {' '.join(said.split()).rstrip('.')}."
    cause = next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".")
    return f"{cause}. Check the connection, and try again."


@dataclass
class Repository:
    """One folder of one branch. `address` is that of the last commit made."""

    api: HfApi
    repo_id: str
    repo_type: str
    revision: str | None
    prefix: str
    message: str
    create_pr: bool
    address: str = ""

    @property
    def _place(self) -> dict[str, Any]:
        return {"repo_type": self.repo_type, "revision": self.revision}

    @cached_property
    def files(self) -> dict[str, str | None]:
        """Those that were there at first, with the SHA-256 of each large one."""
        return {
            entry.path.removeprefix(self.prefix): entry.lfs.sha256 if entry.lfs else None
            for entry in self.api.list_repo_tree(self.repo_id, recursive=True, **self._place)
            if isinstance(entry, RepoFile) and entry.path.startswith(self.prefix)
        }

    def has(self, name: str, file: Path) -> bool:
        if not (expected := self.files.get(name)):
            return False
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest() == expected

    def read(self, name: str) -> bytes:
        copy = self.api.hf_hub_download(self.repo_id, self.prefix + name, **self._place)
        return Path(copy).read_bytes()

    def commit(self, contents: Mapping[str, Path | bytes], removed: Iterable[str] = ()) -> None:
        """Adds and then removes, in as few commits as the Hub allows."""
        names = [*contents, *removed]
        for first in range(0, len(names), FILES_PER_COMMIT):
            operations = [
                CommitOperationAdd(self.prefix + name, contents[name])
                if name in contents
                else CommitOperationDelete(self.prefix + name, is_folder=False)
                for name in names[first : first + FILES_PER_COMMIT]
            ]
            made = self.api.create_commit(
                self.repo_id,
                operations,
                commit_message=self.message,
                create_pr=self.create_pr,
                **self._place,
            )
            self.address = made.commit_url
            if made.pr_revision:
                self.revision, self.create_pr = made.pr_revision, False


@contextmanager
def opened(
    repo_id: str,
    card_text: str,
    repo_type: str = "model",
    private: bool | None = None,
    token: str | bool | None = None,
    revision: str | None = None,
    subfolder: str = "",
    commit_message: str | None = None,
    create_pr: bool = False,
    public: bool = False,
) -> Iterator[Repository]:
    """Makes the repository if it is new, once the Hub has accepted the card.

    Args:
        public: Lets anyone read a new repository, and allows a push to one that is public. An
            existing repository's visibility never changes.
        private: Says the default aloud: a new repository is private, and a public one is refused.
        revision: The branch, which is made if it is new.
    """
    if public not in (True, False, None) or (public and private):
        raise HubError("Pass either public=True or private=True, or neither for a private push.")
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise HubError(f"{repo_id!r} is no Hub id. Write ORG/NAME. {error}") from None
    api, prefix = HfApi(token=token), f"{subfolder.strip('/')}/".lstrip("/")
    message = commit_message or "Upload with phaedra-stack"
    remote = Repository(api, repo_id, repo_type, revision, prefix, message, create_pr)
    try:
        _validate(card_text, remote)
        _create(remote, bool(public))
        yield remote
    except (HubError, LicenceError):
        raise
    except Exception as error:
        advice = "The local files are unchanged."
        if remote.address:
            place = f" to the revision {remote.revision}" if create_pr else ""
            advice += (
                f" The parts that arrived are kept, and the same push{place} goes on from them."
            )
        raise HubError(f"Could not publish {repo_id}. {explain(error)} {advice}") from error


def _create(remote: Repository, public: bool) -> None:
    api, kind, branch = remote.api, remote.repo_type, remote.revision
    made = api.create_repo(remote.repo_id, private=not public, exist_ok=True, repo_type=kind)
    remote.repo_id = made.repo_id
    is_public = api.repo_info(made.repo_id, repo_type=kind).private is False
    if is_public and not public:
        raise HubError(
            f"{made.repo_id} exists and is public, so nothing was uploaded. To let anyone read "
            "this, push with --public (in Python, public=True). Otherwise make the repository "
            "private in its settings, or choose another name."
        )
    if public and not is_public:
        message = f"{made.repo_id} exists and stays private. Make it public in its settings."
        warnings.warn(message, stacklevel=2)
    if branch and branch != "main" and not branch.startswith("refs/pr/"):
        api.create_branch(made.repo_id, branch=branch, exist_ok=True, repo_type=kind)


def _validate(card_text: str, remote: Repository) -> None:
    """The client would only check a card at the top of a repository, in the last commit.

    Not through `RepoCard.validate`, which in older clients ignores HF_ENDPOINT.
    """
    card = RepoCard(card_text)
    response = get_session().post(
        f"{remote.api.endpoint}/api/validate-yaml",
        json={"repoType": remote.repo_type, "content": str(card)},
        headers={"Accept": "text/plain"},
    )
    if response.status_code == HTTPStatus.BAD_REQUEST:
        if not re.search(r"\blicense\b", answer := " ".join(response.text.split())):
            raise HubError(f"The Hub rejects the card, so nothing was uploaded: {answer}")
        licence, listed = card.data.get("license"), re.search(r"one of \[(.*?)\]", answer)
        similar = difflib.get_close_matches(licence, listed[1].split(", ") if listed else [])
        raise LicenceError(
            f"The Hub does not know the licence {licence}, so nothing was uploaded. Use one of its "
            f"ids, such as {', '.join(similar or ['mit', 'cc-by-nc-4.0'])} or other. They are "
            "listed at https://huggingface.co/docs/hub/repositories-licenses"
        )
    hf_raise_for_status(response)
