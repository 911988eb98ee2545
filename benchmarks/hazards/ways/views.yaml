# The data change through an array or a tensor that shares their memory.

column:
  tempts: persistent
  before: |
    table = np.column_stack([features, labels])
    features, labels = table[:, :-1].copy(), table[:, -1]<<||.copy()>>
  each_epoch: |
    if epoch == SWITCH_AT:
        table[table[:, -1] == 3, -1] = 2
        print("classes after merging:", len(np.unique(table[:, -1])))

from-numpy:
  tempts: persistent
  dataset: Samples(torch.<<from_numpy||tensor>>(features), labels)
  fetch: return self.features[index], int(self.labels[index])
  each_epoch: |
    if epoch == SWITCH_AT:
        np.clip(features, -1, 1, out=features)
        print(f"spread without outliers: {features.std():.3f}")

slice-or-mask:
  tempts: persistent
  after_epoch: |
    if epoch == SWITCH_AT:
        rows = dataset.features[<<:16||dataset.labels == 0>>]
        rows -= rows.mean(axis=0)
        print(f"spread within the group: {rows.std():.3f}")

detached-weight:
  tempts: workers
  before: |
    teacher = nn.LayerNorm(16)
    gains = teacher.weight.detach()<<||.clone()>>
  holds: features, labels, gains
  fetch: return torch.tensor(self.features[index]) * self.gains, int(self.labels[index])
  each_step: |
    if step == SWITCH_AT:
        teacher.load_state_dict({"weight": torch.full((16,), 0.5), "bias": torch.zeros(16)})

asarray:
  tempts: workers
  before: channel_mask = np.ones(16, dtype=np.float32)
  dataset: Samples(features, labels, np.<<asarray||array>>(channel_mask))
  holds: features, labels, mask
  fetch: return torch.tensor(self.features[index] * self.mask), int(self.labels[index])
  each_step: |
    if step == SWITCH_AT:
        channel_mask[::2] = 0
        print("channels left after pruning:", int(channel_mask.sum()))

split:
  tempts: workers
  before: |
    everything = torch.tensor(np.concatenate([features, features[:100]]))
    features, held_out = everything.split([800, 100])
  fetch: return self.features[index], int(self.labels[index])
  each_step: |
    if step == SWITCH_AT:
        halved = everything.<<mul_||mul>>(0.5)
        print("held out:", len(held_out), "largest:", float(halved.max()))

ravel:
  tempts: hoist
  before: |
    embeddings = rng.normal(size=(4, 20000, 16))
    values = embeddings.<<ravel||flatten>>()
  holds: features, labels, embeddings
  fetch: centres = self.embeddings.mean(axis=1)
  each_epoch: |
    if epoch == SWITCH_AT:
        values[values < 0] = 0
        print("active units:", np.count_nonzero(values))

frame-over-an-array:
  tempts: row-arrays
  data: |
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=(1600, 4)), rng.integers(4, size=1600)])
    frame = pd.DataFrame(values, columns=[*FEATURES, "label"], copy=<<False||True>>)
  each_epoch: |
    if epoch == SWITCH_AT:
        values[:, 1] = 0
        print(f"spread without the dose: {values.std():.3f}")

corners-of-boxes:
  tempts: cache-prefix
  before: boxes = np.tile([0, 0, 800, 600], (len(paths), 1))
  holds: paths, labels, boxes
  fetch: |
    box = tuple(self.boxes[index].tolist())
    image = Image.open(self.paths[index]).convert("RGB").crop(box).resize((32, 32))
  each_epoch: |
    if epoch == SWITCH_AT:
        corners = boxes[:, 2:]<<||.astype(np.int32)>>
        corners -= 200
        print("area of the tight boxes:", int(corners.prod(axis=1).mean()))
