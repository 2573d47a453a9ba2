"""A limit on how long Hugging Face's client waits for a server."""

LONGEST_SECONDS = 86_400


def limit_hub_timeout() -> None:
    """Some mirrors ask for an HF_HUB_ETAG_TIMEOUT of years, which overflows httpx2's timer."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_SECONDS)
