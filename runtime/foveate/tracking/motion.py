"""A Kalman filter in continuous time, for many boxes at once.

Centre x, centre y, width and height each change at a rate of their own, so the filter is four small ones and needs no
matrices. A state is (N, 5, 4): the values, their rates per second, and the three distinct terms of their covariance.
Those are in units of the box's own width and height, so that near and far objects behave alike.
"""

import numpy as np

from foveate.arrays import Array

_NOISE = np.square([0.06, 0.06, 0.12, 0.12])  # of a detection
_FIRST_RATE = np.square([3.0, 3.0, 0.3, 0.3])  # of an object that was seen only once
_DRIFT = np.square([0.3, 0.2, 0.1, 0.1])  # of a rate, in a second
_DRIFT_BY_GROWTH = np.square([2.0, 2.0, 1.1, 1.1])
_MOST_ZOOM = 2  # between two sights of an object
_TAILS = 3  # Student's t, since partial cover makes a box jump far more often than a normal error would
_REACH = 8**2  # in variances: a centre that is further off is never the same object
_OUTLIER = 2**2  # in variances: an error this large halves the trust in its measurement

_TO_CENTRED = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
_TINY = 1e-3  # a shrinking box is predicted to vanish
_SIDES = np.array([2, 3, 2, 3])


def centres(xyxy: Array) -> Array:
    middles: Array = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    return middles


def start(xyxy: Array) -> Array:
    """Return the states of (N, 4) boxes that have each been seen once."""
    state = np.zeros((len(xyxy), 5, 4))
    state[:, 0] = xyxy @ _TO_CENTRED
    state[:, 2] = _NOISE
    state[:, 4] = _FIRST_RATE
    return state


def predict(state: Array, seconds: Array) -> Array:
    """Return each box's state after its own (N,) seconds.

    A box that grows both ways is coming closer. At a steady speed in the world, it speeds up in the picture by as much
    as perspective says; but growth is hard to measure, so less is known of where it will be.
    """
    # Numpy is much quicker on arrays that are contiguous and of one shape, so all of these are made (N, 4).
    value, rate, variance, shared, rate_variance = state.swapaxes(0, 1).copy()
    step = seconds.repeat(4).reshape(-1, 4)
    growths = rate / np.maximum(value, _TINY)
    growth = np.maximum(np.minimum(growths[:, 2], growths[:, 3]), 0).repeat(4).reshape(-1, 4)
    zoom = 1 / np.maximum(1 - growth * step, 1 / _MOST_ZOOM)
    drift = (_DRIFT + _DRIFT_BY_GROWTH * (growth * growth)) * step
    spread = rate_variance * step
    variance += step * (2 * shared + spread + drift * (step / 3))
    shared = shared + spread + drift * (step / 2)
    value += rate * (step * zoom)
    rate *= zoom * zoom
    return np.array([value, rate, variance, shared, rate_variance + drift]).swapaxes(0, 1)


def surprise(state: Array, xyxy: Array) -> Array:
    """Return how badly each of M boxes fits each of N predictions, as a negative log likelihood: (N, M).

    Unlike IoU it ranks boxes that don't overlap, and it looks further for an object that has been unseen for longer.
    """
    variance = state[:, 2] + _NOISE
    # In this order each coordinate is one contiguous (N, M) plane, which halves the time.
    errors = np.subtract((_TO_CENTRED.T @ xyxy.T)[:, None], state[:, 0].T[:, :, None], order="C")
    errors *= errors
    errors *= (1 / (_TAILS * variance * _squared_sides(state))).T[:, :, None]
    too_far = errors[0] + errors[1] > _REACH / _TAILS
    errors += 1
    costs: Array = np.log(errors.prod(axis=0)) * ((_TAILS + 1) / 2) + np.log(variance.prod(axis=1))[:, None] / 2
    costs[too_far] = np.inf
    return costs


def correct(state: Array, xyxy: Array) -> Array:
    """Return the predicted states, each corrected by its box. A side that is far off is believed less."""
    value, rate, variance, shared, rate_variance = state.swapaxes(0, 1).copy()
    error = xyxy @ _TO_CENTRED - value
    noise = _NOISE * (1 + error * error / (_OUTLIER * (variance + _NOISE) * _squared_sides(state)))
    total = variance + noise
    gain = variance / total
    rate_gain = shared / total
    value += gain * error
    rate += rate_gain * error
    return np.array([value, rate, gain * noise, rate_gain * noise, rate_variance - rate_gain * shared]).swapaxes(0, 1)


def doubt(state: Array) -> Array:
    """Return how far each centre is likely to be off, in its box's own size: (N,)."""
    spread: Array = np.sqrt(state[:, 2, :2].max(axis=1))
    return spread


def _squared_sides(state: Array) -> Array:
    sides: Array = np.maximum(state[:, 0].take(_SIDES, axis=1), _TINY) ** 2
    return sides
