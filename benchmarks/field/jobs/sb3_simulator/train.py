"""Trains a rover with PPO from stable-baselines3, on several instances of a slow simulator."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import stand_in
import torch
import yaml
from simulator import Rover
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import configure
from stable_baselines3.common.type_aliases import PolicyPredictor, RolloutBufferSamples
from stable_baselines3.common.vec_env import VecEnv


class StandInBuffer(RolloutBuffer):
    """Takes the stand-in's step for each minibatch, since PPO has no callback inside its updates."""

    def __init__(self, *args: Any, step_seconds: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.step_seconds = step_seconds

    def get(self, batch_size: int | None = None) -> Iterator[RolloutBufferSamples]:
        for batch in super().get(batch_size):
            yield batch
            stand_in.step(self.step_seconds, training=True, drawn=tuple(batch))


def read_config() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.set_defaults(**yaml.safe_load(Path(__file__).with_name("config.yaml").read_text()))
    return parser.parse_args()


def make_envs(config: argparse.Namespace, split: str, count: int) -> VecEnv:
    options = {"arenas": config.data / f"{split}.npy", **config.simulator}
    return make_vec_env(Rover, n_envs=count, seed=config.seed, env_kwargs=options)


def evaluate(policy: PolicyPredictor, envs: VecEnv, config: argparse.Namespace, epoch: int) -> None:
    def on_step(state: dict[str, Any], _: dict[str, Any]) -> None:
        # It is called for each environment, while the policy ran once for all of them.
        if state["i"] == 0:
            observations = torch.from_numpy(state["observations"])
            stand_in.step(config.eval_step_seconds, training=False, drawn=(observations,))

    mean, spread = evaluate_policy(policy, envs, config.eval_episodes, callback=on_step)
    print(f"epoch {epoch + 1}: reward {mean:.2f} +- {spread:.2f}")


def main() -> None:
    config = read_config()
    train_envs = make_envs(config, "train", config.train_envs)
    eval_envs = make_envs(config, "eval", config.eval_envs)
    model = PPO(
        "MlpPolicy",
        train_envs,
        rollout_buffer_class=StandInBuffer,
        rollout_buffer_kwargs={"step_seconds": config.train_step_seconds},
        seed=config.seed,
        device=stand_in.DEVICE,
        **config.ppo,
    )
    model.set_logger(configure("logs", ["csv"]))
    for epoch in range(config.epochs):
        model.learn(model.n_steps * config.train_envs, reset_num_timesteps=False)
        evaluate(model.policy, eval_envs, config, epoch)
    train_envs.close()
    eval_envs.close()


if __name__ == "__main__":
    main()
