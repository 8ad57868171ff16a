"""A real MONAI Label server on loopback, and the requests that viewers make."""

import gzip
import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from email import message_from_bytes

import nibabel as nib
import requests

from tests.support import ROOT

LABEL_PYTHON = ROOT / ".venv-label" / "bin" / "python"


class Client:
    def __init__(self, port, log):
        self.url, self.log, self.session = f"http://127.0.0.1:{port}", log, requests.Session()
        self.session.trust_env = False  # no proxy

    def call(self, method, path, **keywords):
        response = self.session.request(method, self.url + path, timeout=300, **keywords)
        assert response.ok, response.text + self.log.read_text()[-6000:]
        return response

    def infer(self, model, image, ending=".nii.gz"):
        """The answer's JSON, and its mask if it has one: an image, or for another format its bytes."""
        params = {"params": json.dumps({"result_extension": ending, "device": "cpu"})}
        response = self.call("POST", f"/infer/{model}", params={"image": image}, data=params)
        if "multipart" not in response.headers["content-type"]:
            return response.json(), None
        message = message_from_bytes(
            f"Content-Type: {response.headers['content-type']}\r\n\r\n".encode() + response.content
        )
        answer, mask = (part.get_payload(decode=True) for part in message.get_payload())
        return json.loads(answer), nib.Nifti1Image.from_bytes(gzip.decompress(mask)) if ending == ".nii.gz" else mask

    def submit(self, image, label):
        files = {"label": ("label.nii.gz", label.read_bytes())}
        self.call("PUT", "/datastore/label", params={"image": image, "tag": "final"}, files=files)

    def training_defaults(self, model):
        """What a viewer sends until its user changes something: every option on offer, and the first of each choice."""
        offered = self.call("GET", "/info/").json()["trainers"][model]["config"]
        return {key: value[0] if isinstance(value, list) else value for key, value in offered.items()}

    def train(self, model, **request):
        self.call("POST", f"/train/{model}", json=request)
        while (task := self.call("GET", "/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
            time.sleep(0.3)
        assert task["status"] == "DONE", "\n".join(task["details"])


def stock_app(app, studies, port, bundles):
    """Copy Label's own app to `app`, with these bundles. Returns the command that serves it."""
    shutil.copytree(LABEL_PYTHON.parent.parent / "monailabel" / "sample-apps" / "monaibundle", app)
    for bundle in bundles:
        shutil.copytree(bundle, app / "model" / bundle.name)
    command = [LABEL_PYTHON, "-m", "monailabel.main", "start_server", "--app", app, "--studies", studies]
    conf = {"zoo_source": "local", "sam2": "false", "models": ",".join(bundle.name for bundle in bundles)}
    command += [word for key, value in conf.items() for word in ("--conf", key, value)]
    return [*command, "--host", "127.0.0.1", "--port", port]


@contextmanager
def serving(command, port, folder, env=None):
    client, words = Client(port, folder / "server.log"), list(map(str, command))
    with client.log.open("w") as log:
        server = subprocess.Popen(words, stdout=log, stderr=log, cwd=folder, env=env, start_new_session=True)
    try:
        deadline = time.monotonic() + 180
        while "Uvicorn running" not in client.log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, client.log.read_text()
            time.sleep(0.2)
        yield client
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
