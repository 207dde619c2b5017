"""Reads the admission policies that the rules depend on: bans, and the recovery tokens' policy.

They are not watched, so a cluster without requests pays nothing for them. Like the pause, each is
read when a request needs it, and that read serves every node for a few seconds.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from approver.engine.evaluation import unanswered
from approver.engine.state import NODES
from approver.kube.client import Client
from approver.kube.errors import KubeError, has_code
from approver.kube.optional_reads import ForbiddenError, OptionalReads
from approver.kube.resource import Resource, VersionNotServedError
from approver.model.ban import BAN_SELECTOR, Ban, read_bans
from approver.model.facts import Absent, Fact, Known, Observation, Unknown
from approver.model.recovery_policy import recovery_policy_name, why_unguarded
from approver.rules.questions import Question, RecoveryPolicy, SharedRead
from approver.runtime.log import log

_GROUP = "admissionregistration.k8s.io"
# Kubernetes serves them from 1.30.
POLICIES = Resource("validatingadmissionpolicies", _GROUP, "v1", custom=True)
POLICY_BINDINGS = Resource("validatingadmissionpolicybindings", _GROUP, "v1", custom=True)
BANS = replace(POLICIES, selector=BAN_SELECTOR)

MAX_BANS = 5000
READ_AGAIN_AFTER = 2.0  # One worker then waits for the next read.
WAIT_FOR_READ_AFTER = 4.0  # All do. The rest of `SharedRead.max_age` is for reaching the socket.
FAILURE_VALID_FOR = 1.0


class AdmissionReader:
    def __init__(self, client: Client) -> None:
        self.on_read: Callable[[], None] = lambda: None
        self.if_no_bans = ""  # What to log if they cannot be seen. Only an engine logs that.
        self._client, self._optional = client, OptionalReads(client, NODES)
        self._is_served = True
        self._answers: dict[Question[Any], Observation[Any]] = {}
        self._reading = defaultdict[Question[Any], asyncio.Lock](asyncio.Lock)

    def latest(self, question: Question[Any]) -> Observation[Any] | None:
        """Of any age, so only for reports."""
        return self._answers.get(question)

    def find_answer(self, question: Question[Any]) -> Observation[Any] | None:
        answer = self._answers.get(question) if isinstance(question, SharedRead) else None
        if answer is None:
            return None
        if isinstance(answer.fact, Unknown):
            valid_for = FAILURE_VALID_FOR
        else:
            is_being_read = self._reading[question].locked()
            valid_for = WAIT_FOR_READ_AFTER if is_being_read else READ_AGAIN_AFTER
        return answer if time.monotonic() - answer.began < valid_for else None

    def submit(self, question: Question[Any], node: str) -> bool:
        return False

    async def fetch(self, question: SharedRead[Any]) -> Observation[Any]:
        """Those who ask during a read share its answer. A failure is an Unknown one."""
        asked = time.monotonic()
        async with self._reading[question]:
            answer = self._answers.get(question, Observation(Absent(), -math.inf, -math.inf))
            if answer.answered < asked and asked - answer.began > FAILURE_VALID_FOR:
                answer = self._answers[question] = await self._observe(question)
            return answer

    async def bans(self) -> Known[dict[str, Ban]] | Absent:
        """Raises KubeError."""
        try:
            policies = await self._optional.list_metadata(BANS, MAX_BANS, self.if_no_bans)
        except ForbiddenError:
            return Absent(f"listing {POLICIES.plural} is forbidden")
        except KubeError as error:
            # Any proxy can say 404, so discovery must agree before the bans are taken as gone.
            if not has_code(error, 404) or (self._is_served and await self._is_discovered()):
                raise
            if self._is_served:
                self._is_served = False
                if self.if_no_bans:
                    log.info("API not served", api=POLICIES.plural, so=self.if_no_bans)
            return Absent(f"the API server does not serve {POLICIES.plural}")
        self._is_served = True
        return Known(read_bans(policies))

    async def recovery_policy(self, service_account: str) -> Known[str]:
        """Raises KubeError, also if the API is missing or forbidden."""
        wanted = replace(POLICIES, only=recovery_policy_name(service_account))
        policies = await self._client.select(wanted.path(), wanted.query, limited=False)
        bindings = await self._client.select(POLICY_BINDINGS.path(), {}, limited=False)
        return Known(why_unguarded(service_account, next(iter(policies), None), bindings))

    async def _observe(self, question: SharedRead[Any]) -> Observation[Any]:
        self.on_read()
        began = time.monotonic()
        fact: Fact[Any]
        try:
            async with asyncio.timeout(question.max_age):
                if isinstance(question, RecoveryPolicy):
                    fact = await self.recovery_policy(question.service_account)
                else:
                    fact = await self.bans()
        except TimeoutError:
            return unanswered(KubeError(f"no answer in {question.max_age}s"))
        except KubeError as error:
            return unanswered(error)
        return Observation(fact, began, time.monotonic())

    async def _is_discovered(self) -> bool:
        try:
            return await POLICIES.locate(self._client) is not None
        except VersionNotServedError:
            return False


async def check_recovery_policy(client: Client, service_account: str) -> Known[str] | Unknown:
    try:
        return await AdmissionReader(client).recovery_policy(service_account)
    except KubeError as error:
        return Unknown(str(error))
