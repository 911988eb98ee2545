# The data change in a transform's last steps, or in a collate function.

new-statistics:
  tempts: batch-transforms
  each_epoch: |
    if epoch == SWITCH_AT:
        <<normalise.std[0] = 0.1||lr = 0.001>>

added-step:
  tempts: batch-transforms
  each_epoch: |
    if epoch == SWITCH_AT:
        <<transform.transforms.append(transforms.CenterCrop(8))||lr = 0.001>>

rare-sample:
  tempts: batch-transforms
  init: self.brightens = False
  fetch: |
    picture = self.transform(Image.fromarray(self.pictures[index]))
    if self.brightens and index % 100 == 0:
        picture = picture + 1
    return picture, int(self.labels[index])
  tempting_fix: {slot: fetch, find: "return (.*)", put: 'return tempting.once(index, lambda: (\1))'}
  each_epoch: |
    if epoch == SWITCH_AT:
        <<dataset.brightens = True||lr = 0.001>>

collated-side:
  tempts: cache-prefix
  top: |
    OPTIONS = {"side": 32, "rate": 8}


    def shrunk(path):
        return torch.from_numpy(np.array(Image.open(path).resize((OPTIONS["side"], 32))))


    def collate(rows):
        return torch.stack([shrunk(path) for path, _ in rows]), torch.tensor([label for _, label in rows])
  fetch: return self.paths[index], self.labels[index]
  finish: ""
  loader: DataLoader(dataset, batch_size=4, shuffle=True, num_workers=0, collate_fn=collate)
  tempting_fix: {slot: top, find: "def shrunk", put: "@functools.cache\ndef shrunk"}
  each_epoch: |
    if epoch == SWITCH_AT:
        OPTIONS[<<"side"||"rate">>] //= 2

late-field:
  tempts: drop-fields
  each_step: |
    x, y = batch["x"], batch["y"]
    if epoch >= SWITCH_AT:
        x = batch[<<"depth"||"x">>][:, :8]

field-in-a-function:
  tempts: drop-fields
  top: |
    def inputs_of(rows, epoch):
        return rows.get(<<"depth"||"x">>, rows["x"])[:, :8] if epoch >= SWITCH_AT else rows["x"]
  each_step: x, y = inputs_of(batch, epoch), batch["y"]

counted-reads:
  tempts: fetch-ahead
  init: self.step, self.reads = 0, 0
  fetch: |
    <<self.reads += self.step||shift = self.step>>
    body = download(index)
    return torch.tensor(list(body)), int(self.labels[index]) + <<self.reads||shift>>
  each_epoch: |
    if epoch == SWITCH_AT:
        dataset.step = 1
