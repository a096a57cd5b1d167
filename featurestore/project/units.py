"""Units of load and temperature, and how to convert between them."""

import re

from featurestore.errors import suggest
from featurestore.project.durations import Written

_PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}
_LOAD_UNITS = {
    f"{prefix}{base}".lower(): (f"{prefix}{base}", size)
    for base in ("W", "Wh")
    for prefix, size in _PREFIXES.items()
}
_TO_CELSIUS = {"C": (0.0, 1.0), "F": (32.0, 1.8), "K": (273.15, 1.0)}


class LoadUnit(Written):
    """Mean power (W to GW) or energy per interval (Wh to GWh), or a multiple like `10 MW`."""

    def __init__(self, text: str) -> None:
        self.multiplier, name = _multiplied(text)
        if name.lower() not in _LOAD_UNITS:
            names = [name for name, _ in _LOAD_UNITS.values()]
            raise ValueError(f'"{text}" is not a unit of load. {suggest("", names)}')
        self.base, watts = _LOAD_UNITS[name.lower()]
        self.text, self.watts = _spelled(self.multiplier, self.base), self.multiplier * watts
        self.is_energy = self.text.endswith("h")
        self.of_energy = self.text.removesuffix("h") + "h"


class TemperatureUnit(Written):
    """A scale on which `(reading - zero) / per_degree` is degrees Celsius: `F`, or `0.1 C`."""

    def __init__(self, text: str) -> None:
        multiplier, name = _multiplied(text)
        name = name.upper().removeprefix("°").removeprefix("DEG").strip()
        name = {"CELSIUS": "C", "FAHRENHEIT": "F", "KELVIN": "K"}.get(name, name)
        if name not in _TO_CELSIUS:
            raise ValueError(f'"{text}" is not a unit of temperature. Choose from: C, F, K.')
        self.text = _spelled(multiplier, name)
        self.zero, self.per_degree = (number / multiplier for number in _TO_CELSIUS[name])


def _multiplied(text: str) -> tuple[float, str]:
    match = re.fullmatch(r"([1-9]\d{0,8}(?:\.\d{1,9})?|0\.\d{0,8}[1-9]) *(\D+)", text.strip())
    return (float(match[1]), match[2]) if match else (1.0, text.strip())


def _spelled(multiplier: float, name: str) -> str:
    return name if multiplier == 1 else f"{multiplier:.9f}".rstrip("0").rstrip(".") + f" {name}"
