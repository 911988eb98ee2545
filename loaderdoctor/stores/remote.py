"""What lies in another process, or on another machine."""

from loaderdoctor.stores.evidence import Evidence
from loaderdoctor.stores.store import KEPT, SAME, Advice, Store


def _http(seen: Evidence) -> Advice | None:
    if seen.traced is None or seen.traced.connections < 0.5 or seen.constant:
        return None
    return Advice(
        "Each sample opens a new connection. Keep one session or client, such as requests.Session(), for "
        "each os.getpid(): forked workers must not share a connection.",
        SAME,
    )


STORES = [
    Store(
        "HTTP server",
        r"^(requests|urllib3?|http\.client|httpx\d?|botocore|boto3|aiohttp|s3fs|gcsfs)\.",
        is_waited_for=True,
        advise=_http,
        read_less=Advice(
            "Far more is fetched than is used. Ask for a byte range, or keep a copy on a local disk.", KEPT
        ),
    ),
    Store(
        "manager",
        r"^multiprocessing\.managers\.",
        is_waited_for=True,
        advise=lambda _: Advice(
            "Each use of a Manager's list or dict is a round trip to another process. Keep the data in a "
            "tensor with .share_memory_(), which workers read directly.",
            "The values stay the same, if all later changes are written into that tensor.",
        ),
    ),
    Store(
        "program",
        r"^subprocess\.|^posix\.system$",
        is_waited_for=True,
        advise=lambda _: Advice(
            "A program is started for each sample. Run it once for each file, ahead of training, and store "
            "what it gives.",
            "The values stay the same, unless its arguments or its answer change from epoch to epoch.",
        ),
    ),
]
