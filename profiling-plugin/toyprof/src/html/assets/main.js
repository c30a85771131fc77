// Draws the page that the data asks for. `data-state` on the body tells a test how that went.

async function main() {
  restoreTheme();
  /** @type {Head<any>} */
  const head = await unpack(payloads[0]);
  document.title = [head.data.path, head.title, "toyprof"].filter(Boolean).join(" · ");
  document.body.append(topBar(head));
  if (head.view === "overview") showOverview(head.data);
  else if (head.view === "remarks") await new RemarkList(head.data).show();
  else await new SourcePage(head.data).show();
}

main().then(
  () => (document.body.dataset.state = "ready"),
  (error) => {
    document.body.dataset.state = "failed";
    document.body.append(notice(`This page could not be drawn. It needs a browser from 2024 or later. ${error}`));
  },
);
