// The lists are abridged, and written from memory of each image's tags.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { newerTags } from '../../../src/operations/images/newer-tags.ts';

for (const [image, tag, tags, wanted] of [
  [
    'linuxserver/qbittorrent',
    '5.1.0',
    '14.3.2 14.3.9 20.04.1 4.6.7 5.0.4 5.1.2 5.1.2-libtorrentv1 6.0.0',
    '5.1.2 6.0.0',
  ],
  ['linuxserver/qbittorrent', '4.6.7', '14.3.9 20.04.1 5.0.0 5.1.4', '5.1.4'],
  ['linuxserver/deluge', '2.1.1', '18.04.1 2.0.5 2.2.0', '2.2.0'],
  ['linuxserver/lidarr', '2.5.3', '0.8.1 2.14.5 3.1.0 8.1.2135', '2.14.5 3.1.0'],
  ['linuxserver/calibre-web', '0.6.21', '0.6.25 2021.12.16 5.33.2', '0.6.25'],
  ['linuxserver/jellyfin', '10.10.7', '10.11.3 2021.12.16', '10.11.3'],
  ['a stray close by', '19.1.0', '19.2.0 20.04.1', '19.2.0'],
  ['a nightly', '1.4.2', '1.4.3 1.4.20240101 1.20240101.0', '1.4.3'],
  ['mariadb', '5.5.64', '10.0.38 10.11.14 11.8.3 12.0.2', '12.0.2'],
  ['mysql', '5.7', '5.6 8.0 8.4 9.4', '9.4'],
  ['postgres', '9.6-alpine', '10.23-alpine 13.22-alpine 16.10-alpine 18.0-alpine 18.0 18beta1-alpine', '18.0-alpine'],
  ['eclipse-temurin', '11-jre', '8-jre 17-jre 21-jre 25-jre 25-jdk', '25-jre'],
  ['ubuntu', '20.04', '18.04 20.10 22.04 24.04 25.10', '20.10 25.10'],
  ['alpine', '3', '3 20190228 20250108', ''],
  ['nginx', '1.25.3-alpine', '1.25.5-alpine 1.29.1-alpine 1.29.2 1.29.2-alpine-slim', '1.25.5-alpine 1.29.1-alpine'],
  ['traefik', 'v2.11.2', 'v2.11.29 v3.0.0-rc1 v3.5.3 3.5.3', 'v2.11.29 v3.5.3'],
  ['pihole', '2024.07.0', '2024.06.0 2025.02.1 2025.11.0', '2025.11.0'],
  ['home-assistant', '2021.5.4', '2021.12.10 2026.3.1 2026.4.0b1', '2021.12.10 2026.3.1'],
  ['debian', 'bookworm-20240110', 'bookworm-20250929 trixie-20250929', 'bookworm-20250929'],
  ['sonarqube', '10.7.0-community', '25.1.0-community 25.9.0-community', ''],
])
  test(`after ${image} ${tag} come: ${wanted || 'none for sure'}`, () =>
    assert.equal(newerTags(tag, tags.split(' ')).sure.join(' '), wanted));
