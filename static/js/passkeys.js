// Fits allauth's passkey script, which loads after this one, to the console's forms.
(() => {
  const button = document.getElementById("passkey");
  const { form } = button;

  // allauth calls submit(), which htmx does not notice.
  form.submit = () => form.requestSubmit();

  // The browser is asked for a passkey only once the form is filled in. allauth then sends it.
  button.addEventListener("click", (event) => {
    event.preventDefault();
    if (!form.reportValidity()) event.stopImmediatePropagation();
  });

  document.addEventListener("allauth.error", (event) => {
    event.preventDefault();
    form.querySelector("[data-problem]").textContent =
      event.detail.exception.name === "InvalidStateError"
        ? "This device already has a passkey for your account."
        : "The browser gave no passkey. It was cancelled, took too long, or has none for this address.";
  });
})();
