"""A column's values as a customer reads them, in the locale's formats."""

from collections.abc import Callable
from decimal import Decimal
from functools import lru_cache

from babel import Locale, UnknownLocaleError, numbers, units

from recourse_core.errors import InputError
from recourse_core.job.wording import ColumnWording, Notices

DURATIONS = ("year", "month", "week", "day", "hour")
# Babel takes tens of microseconds for a value, and advice repeats values often.
CACHED_VALUES = 50_000
# A value with more decimals than this was computed, not written, and is shown to this many significant digits.
WRITTEN_DIGITS = 4


def locale_of(notices: Notices) -> Locale:
    try:
        return Locale.parse(notices.locale.replace("-", "_"))
    except (UnknownLocaleError, ValueError) as error:
        raise InputError(f"notices.locale: {notices.locale!r} is no locale; write one such as en_GB") from error


def shortened(number: Decimal) -> Decimal:
    """For a value that is only described, never for one that is asked for: rounded advice may be refused."""
    if number == round(number, WRITTEN_DIGITS):
        return number
    return round(number, max(0, WRITTEN_DIGITS - 1 - number.adjusted()))


def number_writer(wording: ColumnWording, notices: Notices) -> Callable[[Decimal], str]:
    """A function that writes a number of this column with its unit, and with every digit."""
    locale = locale_of(notices)
    unit = wording.unit
    currency = _currency(notices, locale) if unit == "money" else ""
    whole_money = locale.currency_formats["standard"].pattern.replace(".00", "")

    @lru_cache(CACHED_VALUES)
    def write(number: Decimal) -> str:
        if unit == "money" and number == number.to_integral_value():
            return numbers.format_currency(number, currency, whole_money, locale, currency_digits=False)
        if unit == "money":
            return numbers.format_currency(number, currency, locale=locale, decimal_quantization=False)
        if unit in ("percent", "fraction"):
            share = number.scaleb(-2) if unit == "percent" else number
            return numbers.format_percent(share, locale=locale, decimal_quantization=False)
        if unit in DURATIONS:
            return units.format_unit(number, f"duration-{unit}", format="#,##0." + "#" * 17, locale=locale)
        text = numbers.format_decimal(
            number, locale=locale, decimal_quantization=False, group_separator=unit != "plain"
        )
        return text if unit in (None, "plain") else f"{text} {unit}"

    return write


def _currency(notices: Notices, locale: Locale) -> str:
    if notices.currency is not None:
        if not numbers.is_currency(notices.currency):
            raise InputError(f"notices.currency: {notices.currency!r} is no ISO code; write one such as EUR")
        return notices.currency
    currencies = numbers.get_territory_currencies(locale.territory or "")
    if len(currencies) != 1:
        raise InputError(f"notices.currency: the locale {notices.locale} does not say which currency `money` is in")
    return currencies[0]
