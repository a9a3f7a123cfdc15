/** The API's documents by name. `npm run check` writes them from openapi.json. */
type Api = import('./node_modules/.cache/api').components['schemas'];

type Page<Item> = Omit<Api['UserPage'], 'items'> & { items: Item[] };
