"""What `check` finds."""

import json
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Finding:
    fault: str
    """The kind, such as "nan" or "mismatch"."""
    layer: str
    """The model's own name for it."""
    device: str
    index: tuple[int, ...]
    """Of the first bad element."""
    actual: float
    expected: float
    count: int
    """How many elements are bad."""
    message: str
    """All of the above in words, with the likely cause."""


@dataclass(frozen=True)
class Comparison:
    """An output beside the caller's own reference."""

    output: str
    largest_error: float
    psnr: float


@dataclass(frozen=True)
class Report:
    """Print it to read it."""

    findings: list[Finding]
    comparisons: list[Comparison]
    devices: list[str]
    """Those that were tried."""
    notes: list[str]
    """What is harmless, and what could not be tried."""
    _json: str = field(repr=False)
    _text: str = field(repr=False)

    @classmethod
    def parse(cls, document: str, text: str = "") -> "Report":
        """Reads what `to_json` or `pippin check --json` wrote."""
        fields = json.loads(document)
        for finding in fields["findings"]:
            finding["index"] = tuple(finding["index"])
            finding.update({key: float(finding[key]) for key in ("actual", "expected")})
        findings = [Finding(**finding) for finding in fields["findings"]]
        comparisons = [
            Comparison(item["output"], float(item["largest_error"]), float(item["psnr"]))
            for item in fields["comparisons"]
        ]
        return cls(findings, comparisons, fields["devices"], fields["notes"], document, text)

    @property
    def ok(self) -> bool:
        return not self.findings

    def to_json(self) -> str:
        return self._json

    def __str__(self) -> str:
        return self._text or repr(self)
