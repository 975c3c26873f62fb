"""The one error that spoils a measurement without ending the benchmark."""


class MeasurementError(Exception):
    """A manager failed, took too long or lost output."""
