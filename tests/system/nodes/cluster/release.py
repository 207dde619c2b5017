"""The approver in the kubeadm cluster: its Helm release, its pods and its commands."""

import json
import re

from approver.sandbox.resources import HISTORIES
from tests.system.nodes.cluster import manual
from tests.system.nodes.images import REPOSITORY
from tests.system.nodes.shell import note, until

NAME = NAMESPACE = "machine-approver"
AGENT = "machine-approver-agent"


class Release:
    def __init__(self, cluster):
        self._cluster = cluster

    def follow(self, page, start, **replacements):
        """Runs a code block of the manual."""
        script = manual.block(page, start)
        for old, new in replacements.items():
            script = script.replace(old, str(new))
        output = self._cluster.run("sh", "-ec", f"IMAGE={REPOSITORY}\n{script}", timeout=900)
        note(f"ran the commands of {page} that start with {start}")
        return output

    def install(self, chart="manifests/chart"):
        self.follow("install/kubernetes.md", "helm install", **{"manifests/chart": chart})
        self.wait_until_ready()

    def uninstall(self):
        self._cluster.run(
            "sh", "-ec", manual.block("install/upgrading.md", "helm uninst").split("\n")[0]
        )
        until("the pods are gone", lambda: not self.get("pods"))

    def wait_until_ready(self):
        self.kubectl("rollout", "status", f"deployment/{NAME}", "--timeout=8m")
        replicas = self.get("deployment", NAME)["spec"]["replicas"]
        until("only the new pods are left", lambda: len(self.pods()) == replicas)
        until("one of them leads", self.leaders_node)

    def kubectl(self, *words):
        return self._cluster.kubectl(f"--namespace={NAMESPACE}", *words)

    def get(self, *words):
        return self._cluster.get(f"--namespace={NAMESPACE}", *words)

    def pods(self, name=NAME):
        return self.get("pods", f"--selector=app.kubernetes.io/name={name}")

    def metrics(self):
        """On a busy emulated CPU, the pod can take longer than the command waits."""
        block = "install/README.md", "kubectl -n machine-approver exec"
        return until("a pod shows its metrics", lambda: self.follow(*block))

    def histories(self):
        found = self.get(HISTORIES.full_name)
        return {each.pop("metadata")["uid"]: each for each in found}

    def leaders_node(self):
        """With the host's network, a replica goes by its host's name."""
        leader = self.json("status")["leader"]
        return leader["holder"].partition("_")[0] if leader["state"] == "held" else None

    def text(self, *words, codes=(0,)):
        """What a command prints to both outputs, on one line."""
        both = "sh", "-c", 'exec "$@" 2>&1', "sh"
        return " ".join(self._cluster.run(*both, NAME, *words, codes=codes).split())

    def json(self, *words, codes=(0,)):
        return json.loads(self._cluster.run(NAME, *words, "--output=json", codes=codes))

    def waiting(self):
        """The reasons that `status` gives, by node and kind."""
        return {(row["node"], row["kind"]): row["reason"] for row in self.json("status")["waiting"]}

    def wait_for_reason(self, node, kind, reason):
        """Until `status` and `explain` both give it."""
        what = f"the {kind} request of {node} is {reason}"
        until(what, lambda: self.waiting().get((node, kind)) == reason)
        requests = self.json("explain", node)["requests"]
        assert reason in {each["reason"] for each in requests if each["kind"] == kind}

    def doctor(self):
        """What does not pass: the worst result of each check."""
        checks = self.json("doctor", codes=(0, 3))["checks"].items()
        results = [(name, each["result"]) for name, findings in checks for each in findings]
        return {name: bad for bad in ("warn", "fail") for name, result in results if result == bad}

    def certificates(self, node):
        """The kind of each certificate in the node's history, and the rule or its approver."""
        recorded = self.json("history", node)["certificates"]
        return [(each["kind"], each.get("rule") or each["approver"]) for each in recorded]

    def logged(self, reason):
        """The lines in which a running pod says that it holds a request for this reason."""
        log = self.kubectl("logs", f"--selector=app.kubernetes.io/instance={NAME}", "--tail=-1")
        return "\n".join(re.findall(rf".* waiting .* reason={reason} .*", log))
