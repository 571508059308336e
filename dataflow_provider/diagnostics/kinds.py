"""The kinds of failure, the words that give each away, and what to do about it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from dataflow_provider.api.calls import JOBS_QUOTA
from dataflow_provider.core.failure import Retry


class Worth(IntEnum):
    """How much an error tells, least first."""

    NOTHING = 0
    SUMMARY = 1
    POINTS_ELSEWHERE = 2
    # Such as a dropped connection, which a worker that is dying also causes.
    SYMPTOM = 3
    UNKNOWN = 4
    EXPLAINS = 5
    EXCEPTION = 6
    # Dataflow's own explanation of why it ended the job.
    VERDICT = 7


class Kind(NamedTuple):
    """One way to fail. Several can share a `name`, which is `Failure.kind` and is listed in docs/causes.md."""

    name: str
    worth: Worth
    hint: str = ""
    # Short and in lower case, as the wording drifts.
    fragments: tuple[str, ...] = ()
    # "futile" only where that is sure: a retry that is given up wrongly loses a run.
    retry: Retry = "unknown"


def _kind(name: str, fragments: str, hint: str, worth: Worth = Worth.EXPLAINS, retry: Retry = "unknown") -> Kind:
    return Kind(name, worth, hint, tuple(fragments.lower().split("|")), retry)


def match(kinds: Iterable[Kind], text: str) -> Kind | None:
    # Plain loops, as this runs for each of a job's errors.
    text = text.lower()
    for kind in kinds:
        for fragment in kind.fragments:
            if fragment in text:
                return kind
    return None


NO_CAUSE = Kind("unknown", Worth.NOTHING)
ONLY_THE_STAGE = Kind("unknown", Worth.SUMMARY)
UNKNOWN = Kind("unknown", Worth.UNKNOWN)
# A line in a log that nothing is known about, but that a program writes as it gives up.
FATAL = Kind("unknown", Worth.UNKNOWN)
USER_EXCEPTION = Kind(
    "user_exception",
    Worth.EXCEPTION,
    "The pipeline's code raised this: fix the code or the input, as running it again will likely fail the same way.",
)
# From a client library or from I/O, where the fault can as well be the other side's.
OTHER_EXCEPTION = Kind("other_exception", Worth.EXCEPTION)

_FALLBACKS = "With fallbacks, a launch operator's retry tries another machine type or zone."
_DENIED = "Access was denied: grant what the error names to the account in use, which on Google Cloud is the workers'."
_MORE_MEMORY = "use a machine type with more memory or fewer threads per worker, or look for a hot key."

STOCKOUT = _kind(
    "stockout",
    "RESOURCE_POOL_EXHAUSTED|does not have enough resources available|state:STOCKOUT"
    "|VM instance is currently unavailable|resource_availability",
    f"The zone has no such machines free: try again later, or in another region. {_FALLBACKS}",
    retry="helps",
)
MISSING_MODULE = _kind(
    "missing_module",
    "ModuleNotFoundError|No module named|ImportError|ClassNotFoundException|NoClassDefFoundError|NoSuchMethodError"
    "|NoSuchFieldError|AbstractMethodError|UnsatisfiedLinkError|UnsupportedClassVersionError|VersionError"
    "|Can't get attribute|cannot open shared object file|No suitable driver|Cannot load JDBC driver"
    "|runtime environment are not compatible|Could not find or load main class|Register DoFns and functions"
    "|ServiceConfigurationError|IncompatibleClassChangeError|java.lang.VerifyError|source code not available",
    "A dependency is missing where the pipeline runs, or has another version there: put the right one in the "
    "template's image, requirements or jar.",
    retry="futile",
)
INSTALL = _kind(
    "missing_module",
    "No matching distribution|Could not find a version that satisfies|ResolutionImpossible|Failed building wheel"
    "|Could not build wheels|is not a supported wheel|requires a different Python|finished with status 'error'"
    "|not a valid editable requirement|Invalid requirement:",
    "pip could not install a dependency: check its version against the Python in use and that the package index can be "
    "reached, or install it in the image.",
    retry="futile",
)
NETWORK = _kind(
    "network",
    "Network is unreachable|No route to host|NoRouteToHost|UnknownHostException|Name or service not known|no such host"
    "|Temporary failure in name resolution|Connection refused|connect timed out|ConnectTimeout|Connection timed out"
    "|connect timeout|Failed to establish a new connection|Communications link failure|could not connect to server"
    "|The connection attempt failed|Can't connect to|could not translate host name|dial tcp|DNS resolution failed"
    "|while waiting for connection|Timeout expired while fetching topic metadata|Unable to connect"
    "|Connect call failed",
    "A host could not be reached from the job's network: check its address, the firewall and the routes. Without "
    "external IPs, Google's APIs need Private Google Access, and the internet needs Cloud NAT.",
)
SERVICE_QUOTA = _kind(
    "service_quota",
    "Quota exceeded|quotaExceeded|rateLimitExceeded|Exceeded rate limits|Too Many Requests|TooManyRequests"
    "|ResourceExhausted|RESOURCE_EXHAUSTED|Throttl|Rate exceeded|rate limit|SlowDown",
    "A service that the pipeline calls is over its quota or rate limit: call it less often, or ask for more.",
    retry="helps",
)
PASSING_FAULT = _kind(
    "passing_fault",
    "RST_STREAM|Connection reset|ConnectionReset|Broken pipe|BrokenPipe|Socket closed|Connection aborted"
    "|RemoteDisconnected|DEADLINE_EXCEEDED|DeadlineExceeded|Deadline Exceeded|Read timed out|ReadTimeout"
    "|UNAVAILABLE: |Service Unavailable|ServiceUnavailable|(UNAVAILABLE)|TimeoutError|overload detected"
    "|TimeoutException|socket.timeout| timed out after|operation timed out"
    "|request timed out|transport is closing|Internal Server Error|InternalServerError|Bad Gateway"
    "|backendError|server closed the connection|IncompleteRead|i/o timeout|GOAWAY"
    "|Remote host terminated|Multiplexer hanging up|Connection closed|EOF occurred in violation"
    "|[UNAVAILABLE]|HTTP_503|failed with stream doesn't exist|internalError|410 Gone|Unexpected end of file"
    "|StatusRuntimeException: INTERNAL|RetriesExhausted|status 502|status 503",
    "A call timed out or lost its connection: a retry may work. If it recurs, check the other side's load and the "
    "workers' memory.",
    Worth.SYMPTOM,
    retry="helps",
)
# The names of the kinds in which a call to another system has failed.
OF_A_CALL = ("network", "passing_fault", "service_quota")
NO_INPUT = _kind(
    "not_found",
    "No files found based on|No files matched spec",
    "No input file matches: check the pattern, and that the step which writes the files has run.",
)
LAUNCHER_CRASH = _kind(
    "launcher_crash",
    "Error occurred in the launcher container|Failed to read the job file",
    "The Flex launcher failed before it built the job: check the parameters and the template's start-up code.",
    Worth.POINTS_ELSEWHERE,
)
LAUNCHER_TIMEOUT = _kind(
    "launcher_timeout",
    "Timeout in polling result file",
    "The Flex launcher did not finish in time: check that it can pull its image and reach Google's APIs, put the "
    "dependencies in the image, and do not wait for the pipeline in its main program.",
    Worth.POINTS_ELSEWHERE,
)
LAUNCHER_RESULT = _kind(
    "permissions",
    "Failed to read the result file",
    "The Flex launcher left no result: check that the workers' account can write to the staging bucket and pull the "
    "template's image, and read the launcher's log.",
    Worth.POINTS_ELSEWHERE,
)
LAUNCHER_KINDS = (LAUNCHER_TIMEOUT, LAUNCHER_RESULT, LAUNCHER_CRASH)
STUCK = _kind(
    "stuck",
    "appears to be stuck|no worker activity has been seen",
    "No worker reported for an hour: look in the workers' start-up logs for a failed install or a blocked network.",
    Worth.POINTS_ELSEWHERE,
)
TOO_FEW_WORKERS = _kind(
    "worker_quota",
    "Unable to bring up enough workers|failed to bring up any of the desired|Unable to reach resize target",
    f"Too few workers started: check the region's quota of CPUs, addresses and disks. {_FALLBACKS}",
    Worth.POINTS_ELSEWHERE,
    retry="helps",
)
LAUNCHER_STOCKOUT_HINT = (
    "The zone has no machine free for the Flex launcher: try again later, or set another launcherMachineType or "
    "workerZone, also in a launch operator's fallbacks. The workers' type does not change the launcher's."
)
# A command that failed has said why in its own output.
WRAPPER = _kind("other_exception", "CalledProcessError|returned non-zero exit status", "", Worth.POINTS_ELSEWHERE)

# In both lists the first match counts, so a kind comes before those whose words it can also hold.
CAUSES = (
    _kind(
        "org_policy",
        "constraints/compute.vmExternalIpAccess",
        "An organisation policy forbids external IPs: set ipConfiguration to PRIVATE in environment, on a subnetwork "
        "that has Private Google Access.",
        retry="futile",
    ),
    _kind(
        "org_policy",
        "Constraint constraints/|organization's policy|organization policy|orgpolicy|vpcServiceControls"
        "|VPC Service Controls",
        "An organisation policy forbids this: change the setting that it names, or ask an administrator for an "
        "exception.",
        retry="futile",
    ),
    STOCKOUT,
    _kind(
        "jobs_quota",
        "|".join(JOBS_QUOTA),
        "The project is out of quota for jobs: ask for more, or run fewer jobs at once.",
        retry="helps",
    ),
    _kind(
        "worker_quota",
        "QUOTA_EXCEEDED|Exceeded limit 'QUOTA|insufficient quota|insufficient resource|Quota '",
        "The project is out of quota in this region: ask for more, lower max_workers, or run fewer jobs at once. With "
        "fallbacks, a launch operator's retry tries fewer or other workers.",
        retry="helps",
    ),
    SERVICE_QUOTA,
    _kind(
        "incompatible_update",
        "new job is not compatible|new job is missing steps|job graph that is not updatable",
        "The new pipeline cannot update the running one: map renamed steps in transform_name_mapping, or deploy it "
        'with strategy="drain".',
        retry="futile",
    ),
    _kind(
        "disabled_api",
        "Cloud APIs need to be enabled|API has not been used in project|SERVICE_DISABLED|accessNotConfigured",
        "Enable the API that the error names, in the project that it names.",
        retry="futile",
    ),
    _kind("memory", "CUDA out of memory", "A GPU ran out of memory: use smaller batches, or a GPU that has more."),
    _kind(
        "billing",
        "Billing has not been enabled|billingNotEnabled",
        "Enable billing for the project that it names.",
        retry="futile",
    ),
    _kind(
        "memory",
        "MemoryError|GC thrashing|Out of memory|OOM kill|oom-kill|OOMKilled|oom_kill|Cannot allocate memory"
        "|Unable to allocate|GC overhead limit",
        f"A worker ran out of memory: {_MORE_MEMORY}",
    ),
    _kind(
        "disk",
        "No space left on device|Disk quota exceeded",
        "A machine's disk is full: raise diskSizeGb in environment, or use a smaller image or fewer temporary files.",
    ),
    INSTALL,
    NETWORK,
    _kind(
        "image",
        "ErrImagePull|ImagePullBackOff|pull access denied|manifest unknown|Error response from daemon|failed to pull"
        "|Back-off pulling image|artifactregistry.repositories.download",
        "The container image could not be pulled: check its name and tag, and that the workers' account has "
        "roles/artifactregistry.reader on it.",
    ),
    _kind(
        "image",
        "exec format error",
        "The container image was built for another CPU than the machine has: build it for that platform.",
        retry="futile",
    ),
    _kind(
        "permissions",
        "compute.subnetworks.use",
        "Grant roles/compute.networkUser on the subnetwork to the Dataflow service agent and the workers' account.",
        retry="futile",
    ),
    _kind(
        "permissions",
        "service agent cannot access the worker service account|problem refreshing your credentials|Required 'compute.",
        "Check that the workers' account exists and is enabled, and that the Dataflow service agent has "
        "roles/dataflow.serviceAgent.",
        retry="futile",
    ),
    _kind(
        "permissions",
        "Permissions verification for controller service account|Missing permissions",
        "Grant the workers' account roles/dataflow.worker, and access to whatever the error names.",
        retry="futile",
    ),
    _kind(
        "network",
        "is not accessible to Dataflow Service account|resource.networkInterfaces|Network default is not accessible"
        "|Invalid subnetwork|IP_SPACE_EXHAUSTED",
        "Check that the subnetwork exists in the job's region and has free addresses; a Shared VPC needs its full URL "
        "and roles/compute.networkUser.",
        retry="futile",
    ),
    _kind(
        "network",
        "Private Google Access",
        "Workers without external IPs need a subnetwork with Private Google Access: turn that on, or choose another.",
        retry="futile",
    ),
    _kind(
        "network",
        "firewall rule",
        "The workers cannot reach each other: allow TCP ports 12345 and 12346 between VMs with the tag dataflow.",
    ),
    _kind(
        "permissions",
        "password authentication failed|Access denied for user|Login failed for user|SaslAuthenticationException",
        "A system that the pipeline connects to refused its login: check the user and the password that it is given.",
        retry="futile",
    ),
    _kind(
        "permissions",
        "PERMISSION_DENIED|PermissionDenied|Access Denied:|Permission '|does not have permission"
        "|does not have storage.|does not have bigquery.|not authorized to perform",
        _DENIED,
        retry="futile",
    ),
    # Other systems also answer so for an input that is not there, or when they are called too often.
    _kind("permissions", "Access Denied|accessDenied|Forbidden|' denied|Error 403", _DENIED),
    _kind(
        "permissions",
        "UNAUTHENTICATED|invalid authentication credentials|invalid_grant",
        "A service did not accept the pipeline's credentials: check that the account and any key are still valid.",
    ),
    MISSING_MODULE,
    _kind(
        "passing_fault",
        "Session not found",
        "A Spanner session expired: a retry may work.",
        Worth.SYMPTOM,
        retry="helps",
    ),
    NO_INPUT,
    _kind(
        "not_found",
        "NotFound|NOT_FOUND|Not found:|404 Not Found|No such object"
        "|bucket does not exist|Error 404|object doesn't exist",
        "Something that the pipeline uses is not there: check its name and location, and that the step which makes it "
        "has run. A local path must exist on the workers.",
    ),
    PASSING_FAULT,
    _kind(
        "bigquery_job",
        "BigQuery import job|BigQuery execution failed|BigQuery job|beam_bq_job|beam_load_|Error while reading table"
        "|Error while reading data|Provided Schema does not match|400 Too many fields|400 Syntax error",
        "",
    ),
)
# What Dataflow says when the cause is somewhere else.
SUMMARIES = (
    _kind(
        "memory",
        "lost contact with the service|Timed out waiting for an update from the worker",
        f"A worker was lost, most often for lack of memory: {_MORE_MEMORY}",
        Worth.POINTS_ELSEWHERE,
    ),
    _kind(
        "crash",
        "disconnected. This usually means|SDK harness sdk-|SDK disconnect|Data channel closed",
        "The process that runs the pipeline's code died: look in the workers' logs for a crash or a lack of memory.",
        Worth.POINTS_ELSEWHERE,
    ),
    STUCK,
    TOO_FEW_WORKERS,
    *LAUNCHER_KINDS,
    _kind(
        "unknown",
        "a work item has failed|A work item was attempted",
        "The same piece of work failed on every attempt: the workers' logs have the exception.",
        Worth.SUMMARY,
    ),
    _kind("unknown", "Internal Issue", "", Worth.SUMMARY),
)
