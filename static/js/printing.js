on("click", ({ target }) => target.closest(".prints") && window.print());
