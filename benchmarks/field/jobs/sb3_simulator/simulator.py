"""A rover with a lidar, which has to reach a goal among obstacles."""

import time
from pathlib import Path

import gymnasium as gym
import numpy as np

RAYS = np.linspace(-np.pi, np.pi, 64, endpoint=False)
LIDAR_RANGE = 8.0


class Rover(gym.Env):
    def __init__(self, arenas: Path, episode_steps: int, engine_seconds: float) -> None:
        self.arenas = np.load(arenas)
        self.episode_steps = episode_steps
        self.engine_seconds = engine_seconds
        self.action_space = gym.spaces.Box(-1, 1, (2,), np.float32)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(RAYS) + 4,), np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.obstacles = self.np_random.choice(self.arenas)
        self.position, self.goal = self.np_random.uniform(-6, 6, (2, 2))
        self.heading = self.np_random.uniform(-np.pi, np.pi)
        self.steps = 0
        self.wait_for_engine()
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        throttle, steering = action.tolist()
        distance = np.linalg.norm(self.goal - self.position)
        self.heading += 0.5 * steering
        self.position = self.position + 0.4 * throttle * np.array(
            [np.cos(self.heading), np.sin(self.heading)]
        )
        self.steps += 1
        self.wait_for_engine()
        clearance = np.linalg.norm(self.obstacles[:, :2] - self.position, axis=1) - self.obstacles[:, 2]
        reward = distance - np.linalg.norm(self.goal - self.position) - 0.5 * (clearance.min() < 0)
        return self.observe(), float(reward), False, self.steps >= self.episode_steps, {}

    def wait_for_engine(self) -> None:
        """Stands for the round trip to an engine that runs elsewhere, with one instance for each rover."""
        time.sleep(self.engine_seconds)

    def observe(self) -> np.ndarray:
        angles = self.heading + RAYS
        offsets = self.obstacles[:, :2] - self.position
        along = np.cos(angles)[:, None] * offsets[:, 0] + np.sin(angles)[:, None] * offsets[:, 1]
        overlap = self.obstacles[:, 2] ** 2 - (offsets**2).sum(1) + along**2
        hits = np.where((overlap > 0) & (along > 0), along - np.sqrt(np.abs(overlap)), LIDAR_RANGE)
        lidar = hits.min(1).clip(0, LIDAR_RANGE) / LIDAR_RANGE
        bearing = [*(self.goal - self.position) / LIDAR_RANGE, np.cos(self.heading), np.sin(self.heading)]
        return np.concatenate([lidar, bearing]).astype(np.float32)
