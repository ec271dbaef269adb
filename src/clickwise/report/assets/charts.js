// Draw each chart from the specification that follows it, then mark the page as ready.
Promise.all(
  [...document.querySelectorAll(".chart")].map((place) =>
    vegaEmbed(place, JSON.parse(place.nextElementSibling.textContent), {
      renderer: "svg",
      actions: { export: true, source: false, compiled: false, editor: false },
      scaleFactor: 2,
    }),
  ),
).then(() => (document.body.dataset.drawn = "yes"));
