// Draw each chart from the specification that follows it, one at a time so that the page responds meanwhile.
(async () => {
  for (const place of document.querySelectorAll(".chart")) {
    await new Promise((next) => setTimeout(next));
    await vegaEmbed(place, JSON.parse(place.nextElementSibling.textContent), {
      renderer: "svg",
      actions: { export: true, source: false, compiled: false, editor: false },
      scaleFactor: 2,
    });
  }
  document.body.dataset.drawn = "yes";
})();
