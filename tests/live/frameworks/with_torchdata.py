from slow import Model, Slow
from torchdata.stateful_dataloader import StatefulDataLoader

if __name__ == "__main__":
    model = Model()
    loader = StatefulDataLoader(Slow(), batch_size=8, shuffle=True)  # tuned
    for _ in range(2):
        for step, batch in enumerate(loader, 1):
            model(**batch)["loss"].backward()
            state = loader.state_dict()
            assert step in (state.get("_num_yielded"), state.get("_snapshot", {}).get("_snapshot_step"))
