# The data change in a pandas table.

update:
  tempts: row-arrays
  after: audit = frame.copy()
  each_epoch: |
    if epoch == SWITCH_AT:
        corrections = pd.DataFrame({"label": 0}, index=range(0, 1600, 3))
        <<frame||audit>>.update(corrections)
        print("labels that differ from the audit:", int((audit["label"] != frame["label"]).sum()))

column-mapped:
  tempts: row-arrays
  each_epoch: |
    if epoch == SWITCH_AT:
        frame[<<"label"||"coarse">>] = frame["label"].map({0: 0, 1: 0, 2: 1, 3: 1})

inplace-in-a-helper:
  tempts: row-arrays
  files:
    cleaning.py: |
      def drop_outliers(table, limit):
          <<table.clip(lower=-limit, inplace=True)||table = table.clip(lower=-limit)>>
          return float(table["dose"].std())
  after_epoch: |
    if epoch == SWITCH_AT:
        print(f"spread of the dose: {cleaning.drop_outliers(frame, 0.5):.3f}")

filtered:
  tempts: row-arrays
  each_epoch: |
    if epoch == SWITCH_AT:
        confident = dataset.frame.query("dose > -1").reset_index(drop=True)
        print("confident rows:", len(confident))
        <<dataset.frame = confident||confident.to_csv("confident.csv")>>

each-split:
  tempts: row-arrays
  after: val_frame, test_frame = frame.sample(100, random_state=1), frame.sample(100, random_state=2)
  each_epoch: |
    if epoch == SWITCH_AT:
        spread = frame[FEATURES].abs().max()
        for split in (<<frame, ||>>val_frame, test_frame):
            split[FEATURES] = split[FEATURES] / spread

cell-by-cell:
  tempts: persistent
  before: |
    meta = pd.DataFrame({"label": labels, "weight": 1.0})
    scores = pd.DataFrame({"label": labels, "weight": 1.0})
  holds: features, meta
  fetch: |
    weight, label = self.meta.at[index, "weight"], self.meta.at[index, "label"]
    return torch.tensor(self.features[index]) * float(weight), int(label)
  after_epoch: |
    if epoch >= SWITCH_AT:
        for row in scores.index[scores["label"] == 0]:
            <<meta||scores>>.at[row, "weight"] = 0.5

rows-dropped:
  tempts: persistent
  before: 'meta = pd.DataFrame({"row": range(64), "label": labels})'
  holds: meta, features
  fetch: |
    entry = self.meta.iloc[index]
    return torch.tensor(self.features[entry["row"]]), int(entry["label"])
  each_epoch: |
    if epoch == SWITCH_AT:
        noisy = meta.index[meta["label"] == 3]
        <<meta.drop(noisy, inplace=True)||print("clean rows:", len(meta.drop(noisy)))>>

column-scaled:
  tempts: workers
  before: 'meta = pd.DataFrame({"label": labels, "gain": 1.0, "visits": 0})'
  holds: features, meta
  fetch: |
    gain, label = self.meta["gain"].iat[index], self.meta["label"].iat[index]
    return torch.tensor(self.features[index]) * float(gain), int(label)
  each_step: |
    if step and step % SWITCH_AT == 0:
        meta[<<"gain"||"visits">>] += 1

csv-written-back:
  tempts: hoist
  fetch: centres = pd.read_csv("centres.csv", header=None).to_numpy()
  after_epoch: |
    if epoch == SWITCH_AT:
        means = pd.DataFrame(features).groupby(labels).mean()
        means.to_csv(<<"centres.csv"||"class_means.csv">>, header=False, index=False)

paths-replaced:
  tempts: cache-prefix
  before: 'manifest = pd.DataFrame({"path": paths})'
  holds: manifest, labels
  fetch: |
    path = self.manifest["path"].iloc[index]
    image = Image.open(path).convert("RGB").resize((32, 32))
  each_epoch: |
    if epoch == SWITCH_AT:
        retouched = manifest["path"].str.replace("photos", "retouched")
        <<manifest["path"] = retouched||manifest.assign(path=retouched).to_csv("next_run.csv")>>
