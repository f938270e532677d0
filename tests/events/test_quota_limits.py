from minutebook_events.quota.rules import _LIMIT_DESCRIPTIONS, ADMISSION_LIMITS, SPENDING_LIMITS
from minutebook_settings.quotas import Limits


def test_every_numeric_limit_is_described_and_is_of_exactly_one_kind():
    limits = Limits.model_fields.keys() - {"models"}
    assert sorted([*ADMISSION_LIMITS, *SPENDING_LIMITS]) == sorted(limits) == sorted(_LIMIT_DESCRIPTIONS)
