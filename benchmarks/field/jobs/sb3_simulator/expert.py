"""The same bits as train.py, with all simulators stepped at once.

Each simulator is stepped by a thread of its own. An evaluation runs beside the next rollout, during which the
weights do not change, and the policy's distributions skip their argument checks. SubprocVecEnv, the usual
cure, gives the same bits and was about a quarter slower. Collecting during the updates would change the data.
"""

import argparse
import copy
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import gymnasium as gym
import torch
import train
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

plain_evaluate = train.evaluate
evaluator = ThreadPoolExecutor(1)
evaluations: list[Future] = []


class ThreadedVecEnv(DummyVecEnv):
    def __init__(self, env_fns: list[Callable[[], gym.Env]]) -> None:
        super().__init__(env_fns)
        self.pool = ThreadPoolExecutor(self.num_envs)

    def step_one(self, index: int) -> dict:
        env = self.envs[index]
        observation, self.buf_rews[index], terminated, truncated, info = env.step(self.actions[index])
        self.buf_dones[index] = terminated or truncated
        info["TimeLimit.truncated"] = truncated and not terminated
        if terminated or truncated:
            info["terminal_observation"] = observation
            observation, self.reset_infos[index] = env.reset()
        self._save_obs(index, observation)
        return info

    def step_wait(self) -> VecEnvStepReturn:
        infos = list(self.pool.map(self.step_one, range(self.num_envs)))
        return self._obs_from_buf(), self.buf_rews.copy(), self.buf_dones.copy(), infos

    def close(self) -> None:
        finish_evaluation()
        super().close()


def start_evaluation(policy: ActorCriticPolicy, envs: VecEnv, config: argparse.Namespace, epoch: int) -> None:
    # The weights are shared, but a policy keeps its last distribution in this object.
    twin = copy.copy(policy)
    twin.action_dist = copy.copy(policy.action_dist)
    evaluations.append(evaluator.submit(plain_evaluate, twin, envs, config, epoch))


def finish_evaluation() -> None:
    while evaluations:
        evaluations.pop().result()


class PPOAfterEvaluation(PPO):
    def train(self) -> None:
        finish_evaluation()
        super().train()


if __name__ == "__main__":
    torch.distributions.Distribution.set_default_validate_args(False)
    train.make_vec_env = functools.partial(make_vec_env, vec_env_cls=ThreadedVecEnv)
    train.evaluate, train.PPO = start_evaluation, PPOAfterEvaluation
    train.main()
