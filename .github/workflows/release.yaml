# A tag such as v1.2.3 publishes the binaries, the image and the chart.
name: release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

env:
  # A repository variable: the host of GitHub's container registry, where the workflow's own token may push.
  REGISTRY: ${{ vars.REGISTRY }}

jobs:
  versions:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - name: Check that the crate and the chart have the tag's version
        run: |
          : "${REGISTRY:?set the repository variable REGISTRY}"
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" deploy/chart/Chart.yaml
          grep -Fx "appVersion: \"$version\"" deploy/chart/Chart.yaml

  build:
    needs: versions
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v5
      - name: Build the image, and take the binary from it
        run: |
          source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY
          docker build --tag tidegate --label "org.opencontainers.image.source=$source" .
          docker run --rm tidegate --version
          docker cp "$(docker create tidegate):/usr/local/bin/tidegate" .
          tar -czf "tidegate-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" tidegate LICENSE
      - name: Push the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCH
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
          docker tag tidegate "$image"
          docker push "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: binary-${{ matrix.arch }}
          path: tidegate-*.tar.gz

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Join the images under one tag
        run: |
          image=$REGISTRY/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      - name: Push the chart
        run: |
          sed -i "s|^  repository: \"\"|  repository: $REGISTRY/${GITHUB_REPOSITORY,,}|" deploy/chart/values.yaml
          helm lint --strict deploy/chart
          helm package deploy/chart --destination dist
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm push dist/tidegate-*.tgz "oci://$REGISTRY/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the release
        run: |
          (cd dist && sha256sum tidegate-* > SHA256SUMS)
          if [[ $GITHUB_REF_NAME == *-* ]]; then flags=(--prerelease); fi
          gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes "${flags[@]}"
