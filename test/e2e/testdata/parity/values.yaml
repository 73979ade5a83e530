global: {team: shop}
extra: {enabled: false}
sessions: {size: 1000000}
