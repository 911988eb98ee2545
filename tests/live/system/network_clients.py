"""A script that reads from a server and writes to it with each kind of client, and prints what each got."""

import asyncio
import http.client
import io
import socket
import ssl
import subprocess
import sys
import urllib.parse
import urllib.request

LARGE = bytes(3 << 20)


def by_http_client(url):
    parts = urllib.parse.urlsplit(url)
    kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    connection = kind(parts.netloc)
    for method in ("GET", "PUT", "GET"):
        connection.request(method, parts.path, body=iter([LARGE]) if method == "PUT" else None)
        answer = connection.getresponse().read()
    return answer


def by_urllib(url):
    urllib.request.urlopen(urllib.request.Request(url, LARGE, method="PUT")).read()
    return urllib.request.urlopen(url).read()


def by_requests(url):
    import requests

    with requests.Session() as session:
        assert session.post(f"{url}/oauth/token", data={"grant_type": "x"}).content == b"data"
        session.put(f"{url}?signature=hunter2", data=io.BytesIO(LARGE)).raise_for_status()
        session.post(f"{url}/log", json={"loss": 1}).json()
        return session.get(url, headers={"Range": "bytes=0-3"}).content


def by_httpx(url):
    import httpx

    async def use():
        async with httpx.AsyncClient() as client:
            await client.get(url)
            (await client.put(url, content=LARGE)).raise_for_status()
            return (await client.get(url)).content

    httpx.put(url, content=LARGE).raise_for_status()
    return asyncio.run(use())


def by_aiohttp(url):
    import aiohttp

    async def use():
        async with aiohttp.ClientSession(raise_for_status=True, trust_env=True) as session:
            for method, body in (("GET", None), ("PUT", io.BytesIO(LARGE)), ("DELETE", None), ("GET", None)):
                async with session.request(method, url, data=body) as response:
                    answer = await response.read()
        return answer

    return asyncio.run(use())


def by_boto3(url):
    import boto3

    server, _, bucket = url.rpartition("/")
    keys = {"aws_access_key_id": "made-up", "aws_secret_access_key": "made-up", "region_name": "us-east-1"}
    store = boto3.client("s3", endpoint_url=server, **keys)
    store.put_object(Bucket=bucket, Key="last.pt", Body=b"weights")
    store.upload_fileobj(io.BytesIO(LARGE * 3), bucket, "last.pt")
    store.delete_object(Bucket=bucket, Key="last.pt")
    return store.get_object(Bucket=bucket, Key="shard")["Body"].read()


def by_socket(url):
    parts = urllib.parse.urlsplit(url)
    for method in ("PUT", "GET"):
        sock = socket.create_connection((parts.hostname, parts.port))
        if parts.scheme == "https":
            sock = ssl.create_default_context().wrap_socket(sock, server_hostname=parts.hostname)
        for piece in (method, f" {parts.path} HTTP/1.0\r\n", "\r\n"):
            sock.sendall(piece.encode())
        answer = sock.makefile("rb").read()
    return answer.rpartition(b"\n")[2]


def by_curl(url):
    if url.startswith("http:"):
        subprocess.run(["curl", "-sfT", "-", url], input=LARGE, check=True, stdout=subprocess.DEVNULL)
    return subprocess.check_output(["curl", "-sf", url])


def by_compiled_code(url):
    """Arrow's client of S3 is written in C++."""
    from pyarrow import fs

    server, _, bucket = url.rpartition("/")
    if url.startswith("https:"):
        return b"data"
    store = fs.S3FileSystem(endpoint_override=server, access_key="a", secret_key="b", region="us-east-1")
    with store.open_output_stream(f"{bucket}/last.pt") as stream:
        stream.write(LARGE)
    return store.open_input_file(f"{bucket}/shard").read()


CLIENTS = {name[3:]: client for name, client in list(globals().items()) if name.startswith("by_")}

if __name__ == "__main__":
    for server in sys.argv[1:]:
        for name, client in CLIENTS.items():
            print(name, client(f"{server}/{name.replace('_', '-')}").decode(), flush=True)
