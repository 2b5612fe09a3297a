"""A tokenizer, a surrogate or a store is published."""

from pathlib import Path
from typing import Any

from phaedra_stack.api.inputs import ModelLike, StoreLike, TokenizerLike
from phaedra_stack.api.quiet import without_loading_bars
from phaedra_stack.errors import UsageError


@without_loading_bars()
def push(
    folder: "StoreLike | ModelLike | TokenizerLike",
    repository: str,
    *,
    public: bool = False,
    private: bool = False,
    license: str | None = None,
    revision: str | None = None,
    subfolder: str = "",
    **hub_options: Any,
) -> str:
    """Publishes a folder, or the object loaded from it, on the Hub. Returns the commit's address.

    What is uploaded holds no paths, processing history or contact details.

    Args:
        public: Let anyone read it. Otherwise a new repository is private, and one that is public
            already is refused.
        private: The default, said aloud.
        license: A Hub licence id. By default, what the base weights and the data allow.
        hub_options: `token`, `commit_message` and `create_pr`.
    """
    from phaedra_stack.sharing.hub import push_to_hub

    place: dict[str, Any] = {
        "public": public,
        "private": private,
        "revision": revision,
        "subfolder": subfolder,
    }
    if hasattr(folder, "push_to_hub"):
        return folder.push_to_hub(repository, license, **place, **hub_options)
    # A store of phaedra_data cannot publish itself.
    path = folder if isinstance(folder, str | Path) else getattr(folder, "path", None)
    if path is None:
        raise UsageError(
            f"A {type(folder).__name__} cannot be published. Give a store, a model or its folder."
        )
    return push_to_hub(path, repository, license, **place, **hub_options)
