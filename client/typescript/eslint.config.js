import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["**/gen/", "**/dist/", "**/build/"] },
  { files: ["**/*.ts"], extends: [js.configs.recommended, ts.configs.recommended] },
  // Rules that need types are slow, and tests would have them load the Kubernetes client's.
  {
    files: ["src/*.ts"],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
  },
);
