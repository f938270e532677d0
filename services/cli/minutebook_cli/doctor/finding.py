"""What a check found."""

from typing import Literal

from pydantic import BaseModel

CHECK_TIMEOUT = 8.0


class Finding(BaseModel):
    check: str
    status: Literal["ok", "warning", "fault"]
    detail: str
    advice: str | None = None


def ok(check: str, detail: str) -> Finding:
    return Finding(check=check, status="ok", detail=detail)


def warning(check: str, detail: str, advice: str) -> Finding:
    return Finding(check=check, status="warning", detail=detail, advice=advice)


def fault(check: str, detail: str, advice: str) -> Finding:
    return Finding(check=check, status="fault", detail=detail, advice=advice)
