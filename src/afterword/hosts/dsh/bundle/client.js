// The plugin's browser entry point. A plugin that fails or waits for a service keeps the Harness's
// whole UI from starting, so this one has no dependencies and loads the Settings section lazily.
window.__ModuleLoader__.load({
  id: 'dsh-afterword',
  factory: (require) => ({
    apply(ctx) {
      ctx.inject(['slots', 'locale'], (scope) => {
        // The route is absent where the plugin is turned off, and then so is the section.
        import(new URL('api/afterword/section/index.js', document.baseURI).href)
          .then((section) => section.add(scope, require('react')))
          .catch((error) => console.warn('afterword: no Settings section', error))
      })
    },
  }),
})
