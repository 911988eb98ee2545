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
