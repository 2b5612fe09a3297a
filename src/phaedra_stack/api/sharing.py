"""A tokenizer, a surrogate or a store is published."""

from typing import Any

from phaedra_stack.api.inputs import ModelLike, StoreLike, TokenizerLike
from phaedra_stack.api.quiet import without_loading_bars


@without_loading_bars()
def push(
    folder: "StoreLike | ModelLike | TokenizerLike",
    repository: str,
    *,
    private: bool = False,
    license: str | None = None,
    revision: str | None = None,
    subfolder: str = "",
    **hub_options: Any,
) -> str:
    """Publishes a folder, or the object loaded from it, on the Hub. Returns the commit's address.

    Args:
        license: A Hub licence id. By default, what the base weights and the data allow.
        hub_options: `token`, `commit_message` and `create_pr`.
    """
    from phaedra_stack.sharing.hub import push_to_hub

    place: dict[str, Any] = {
        "private": private or None,
        "revision": revision,
        "subfolder": subfolder,
    }
    if hasattr(folder, "push_to_hub"):
        return folder.push_to_hub(repository, license, **place, **hub_options)
    return push_to_hub(folder, repository, license, **place, **hub_options)
