"""A dual-phase xenon TPC, behind the detector seam."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, model_validator

from acnn_ray.core.detector import Augmentation, Baseline, Inputs, Layout, Sample, View
from acnn_ray.core.events import Events
from acnn_ray.core.resolution import Resolution
from acnn_ray.core.settings import Settings
from acnn_ray.detectors.xenon import records
from acnn_ray.detectors.xenon.constants import Drift, Fiducial, Light, Peaks, SingleScatter
from acnn_ray.detectors.xenon.source_names import parse_source


class Cylinder(NamedTuple):
    radius_mm: float
    bottom_mm: float
    top_mm: float

    def holds(self, x_mm: ArrayLike, y_mm: ArrayLike, z_mm: ArrayLike) -> NDArray[np.bool_]:
        z = np.asarray(z_mm)
        return (np.hypot(x_mm, y_mm) <= self.radius_mm) & (z >= self.bottom_mm) & (z <= self.top_mm)

    def core(self, litres: float) -> Cylinder:
        """The cylinder of that volume which is equally far from every wall of this one."""
        radius, bottom, top = self
        thin, thick = 0.0, min(radius, (top - bottom) / 2)
        for _ in range(40):
            margin = (thin + thick) / 2
            core = Cylinder(radius - margin, bottom + margin, top - margin)
            thin, thick = (margin, thick) if core.litres > litres else (thin, margin)
        return core

    @property
    def litres(self) -> float:
        return math.pi * self.radius_mm**2 * (self.top_mm - self.bottom_mm) / 1e6


class XenonDetector(Settings):
    """The liquid surface is at z = 0, and the defaults are those of XENONnT."""

    kind: Literal["xenon"] = "xenon"
    """A dual-phase xenon TPC."""
    length_mm: float = Field(1486.5, ge=10, le=10_000)
    """Length of the drift region. Quoted: straxen."""
    radius_mm: float = Field(664.0, ge=10, le=10_000)
    """Radius of the drift region. Quoted: straxen."""
    density_g_cm3: float = Field(2.862, ge=2, le=4)
    """Density of the liquid. Quoted: straxen."""
    fiducial: Fiducial = Fiducial()
    """The volume that the search uses."""
    resolution: Resolution = Resolution(stochastic=0.3171, linear=0.0015)
    """Resolution of the reconstructed energy. Quoted: XENON1T, at second hand."""
    width_scale: float = Field(1.0, ge=0.5, le=3)
    """Scales the widths from diffusion and of a single electron, to stand in for data."""
    width_tilt: float = Field(0.0, ge=-0.5, le=0.5)
    """0.05 makes those widths run from -5% at the top to +5% at the bottom."""
    noise_scale: float = Field(1.0, ge=0, le=1000)
    """Scales the baseline noise."""
    wall_scattered_share: float = Field(0.5, ge=0, lt=1)
    """Share of wall gammas that scatter once before they enter. Assumed: a thick source."""
    drift: Drift = Drift()
    """Charge yield, drift and extraction."""
    light: Light = Light()
    """S2 light and the PMTs."""
    peaks: Peaks = Peaks()
    """Peak building."""
    single_scatter: SingleScatter = SingleScatter()
    """The traditional S2 single-scatter cut."""

    @model_validator(mode="after")
    def _fiducial_fits(self) -> Self:
        radius, z = self.fiducial.radius_mm, self.fiducial.z_mm
        if radius and z:
            if radius > self.radius_mm or z[0] < -self.length_mm:
                raise ValueError("the fiducial bounds must lie within radius_mm and length_mm")
        elif self.fiducial.mass_kg > (held := self.tpc.litres * self.density_g_cm3):
            raise ValueError(f"fiducial.mass_kg must not exceed the TPC's {held:.0f} kg")
        return self

    @property
    def tpc(self) -> Cylinder:
        return Cylinder(self.radius_mm, -self.length_mm, 0.0)

    @property
    def fiducial_volume(self) -> Cylinder:
        if self.fiducial.radius_mm and self.fiducial.z_mm:
            return Cylinder(self.fiducial.radius_mm, *self.fiducial.z_mm)
        return self.tpc.core(self.fiducial.mass_kg / self.density_g_cm3)

    @property
    def full_drift_ns(self) -> float:
        return 1e3 * self.length_mm / self.drift.velocity_mm_per_us

    @property
    def native_format(self) -> str:
        return "straxen"

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(records.COLUMNS)

    @property
    def profiles(self) -> dict[str, str]:
        return {"energy_kev": "Energy (keV)", "z_mm": "z (mm)"}

    @property
    def event_bytes(self) -> int:
        return 1800

    def label_of(self, source: str) -> int:
        return parse_source(source).label

    def simulate(self, sample: Sample, n: int, key: int) -> Events:
        from acnn_ray.detectors.xenon.simulation import simulate

        return simulate(self, sample, n, key)

    def deposits(self, source: str, n: int, key: int) -> tuple[Events, Events]:
        """The energy deposits of n unselected primaries, and one row of truth for each."""
        from acnn_ray.detectors.xenon.simulation import deposits

        return deposits(self, source, n, key)

    def respond(self, deposits: Events, keys: NDArray[np.uint64]) -> Events:
        """One event for each seed in `keys`.

        `deposits` has `event` (a sorted index into `keys`), `x_mm`, `y_mm`, `z_mm`, `t_ns` (from
        the event's start) and `edep_kev`.
        """
        from acnn_ray.detectors.xenon.response import respond

        return respond(self, deposits, keys)

    def in_drift_region(
        self, x_mm: ArrayLike, y_mm: ArrayLike, z_mm: ArrayLike
    ) -> NDArray[np.bool_]:
        return self.tpc.holds(x_mm, y_mm, z_mm)

    def in_fiducial(self, events: Events) -> NDArray[np.bool_]:
        unknown = np.full(len(next(iter(events.values()))), np.nan)
        return self.fiducial_volume.holds(*(events.get(f"{axis}_mm", unknown) for axis in "xyz"))

    def from_array(self, array: NDArray[Any] | Events) -> Events:
        return records.from_array(array)

    def status(self, events: Events) -> NDArray[np.str_]:
        return records.status(events)

    def passes_traditional(self, events: Events) -> NDArray[np.bool_]:
        """Data quality (a usable main S2 with a possible drift time) and single scatter."""
        drift_ns = events["drift_time"]
        paired = (drift_ns > 0) & (drift_ns <= self.peaks.drift_window * self.full_drift_ns)
        single = records.is_single_scatter(events, self.single_scatter)
        return records.usable(events) & paired & single

    def layout(self, view: View) -> Layout:
        return records.LAYOUTS[view]

    def preprocess(self, events: Events, view: View) -> Inputs:
        from acnn_ray.detectors.xenon.inputs import preprocess

        return preprocess(events, view, self.peaks)

    def augment(
        self, inputs: Inputs, view: View, strength: Augmentation, rng: np.random.Generator
    ) -> Inputs:
        from acnn_ray.detectors.xenon.augmentation import augment

        return augment(inputs, view, strength, rng)

    def distort(self, events: Events, like: Self) -> Events:
        from acnn_ray.detectors.xenon.distortion import distort

        return distort(events, self, like)

    def baseline_features(self, events: Events) -> NDArray[np.float32]:
        from acnn_ray.detectors.xenon.baselines import features

        return features(events, self)

    def fit_baselines(
        self, features: NDArray[np.float32], is_signal: NDArray[np.bool_]
    ) -> dict[str, Baseline]:
        from acnn_ray.detectors.xenon.baselines import fit

        return fit(features, is_signal)
