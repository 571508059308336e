"""Error answers, in the service's shape."""

import secrets
from typing import Any

Json = dict[str, Any]

_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    408: "DEADLINE_EXCEEDED",
    409: "ALREADY_EXISTS",
    429: "RESOURCE_EXHAUSTED",
    499: "CANCELLED",
    500: "INTERNAL",
    501: "UNIMPLEMENTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class Refusal(Exception):
    """An answer other than 200."""

    def __init__(self, code: int, message: str, status: str | None = None, **detail: Any) -> None:
        super().__init__(message)
        self.code = code
        error: Json = {
            "code": code,
            "message": message,
            "status": status or _STATUS_NAMES.get(code, "UNKNOWN"),
        }
        if detail:
            error["details"] = [{"@type": f"type.googleapis.com/{detail.pop('type')}", **detail}]
        self.body: Json = {"error": error}


class TokenRefusal(Refusal):
    """The token endpoint answers in OAuth's shape, not Google's."""

    def __init__(self, code: int, error: str, description: str) -> None:
        super().__init__(code, description)
        self.body = {"error": error, "error_description": description}


def traced(*texts: str) -> str:
    """Dataflow's own messages start with a trace id, and chain their causes."""
    return " Causes: ".join(f"({secrets.randbits(64):015x}): {text}" for text in texts)


def precondition(*texts: str) -> Refusal:
    return Refusal(400, traced(*texts), "FAILED_PRECONDITION")


def bad_field(field: str, message: str) -> Refusal:
    violation = {"field": field, "description": message} if field else {"description": message}
    return Refusal(400, message, type="google.rpc.BadRequest", fieldViolations=[violation])


def bad_value(field: str, kind: str, value: object) -> Refusal:
    return bad_field(field, f"Invalid value at '{field}' ({kind}), \"{value}\"")


def job_not_found(job_id: str) -> Refusal:
    return Refusal(
        404,
        traced(
            f"Information about job {job_id} could not be found in our system. "
            f"Please double check the id ({job_id}) is correct."
        ),
    )


def cannot_stop_unknown(project: str) -> Refusal:
    return Refusal(
        404,
        traced(
            "Could not cancel workflow; user does not have sufficient permissions on project: "
            f"{project}, or the job does not exist in the project."
        ),
    )


def rate_limited(project: str, metric: str) -> Refusal:
    return Refusal(
        429,
        f"Quota exceeded for quota metric '{metric}' and limit '{metric} per minute per user' "
        f"of service 'dataflow.googleapis.com' for consumer 'project:{project}'.",
        type="google.rpc.ErrorInfo",
        reason="RATE_LIMIT_EXCEEDED",
        domain="googleapis.com",
    )


def unauthenticated(*, missing: bool = False) -> Refusal:
    problem = "is missing required authentication credential" if missing else "had invalid authentication credentials"
    return Refusal(
        401,
        f"Request {problem}. Expected OAuth 2 access token, login cookie or other valid authentication credential.",
    )
